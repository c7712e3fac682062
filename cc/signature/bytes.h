// Writes fields so that no two sequences of them give the same bytes.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tf_plugin {

inline void AppendNumber(int64_t number, std::string& out) {
  // Adding one keeps -1, the usual "unknown", to a single byte.
  uint64_t rest = static_cast<uint64_t>(number) + 1;
  for (; rest >= 0x80; rest >>= 7) out += static_cast<char>(rest | 0x80);
  out += static_cast<char>(rest);
}

inline void AppendText(std::string_view text, std::string& out) {
  AppendNumber(static_cast<int64_t>(text.size()), out);
  out += text;
}

inline void AppendBits(float value, std::string& out) {
  uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  AppendNumber(bits, out);
}

// Spreads the bits of a number. The same in every process.
inline uint64_t Scramble(uint64_t x) {
  x = (x ^ (x >> 31) ^ 0x5851f42d4c957f2dULL) * 0x9e3779b97f4a7c15ULL;
  x = (x ^ (x >> 29)) * 0xd6e8feb86659fd93ULL;
  return x ^ (x >> 32);
}

}  // namespace tf_plugin
