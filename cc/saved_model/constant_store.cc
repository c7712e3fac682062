#include "cc/saved_model/constant_store.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "cc/saved_model/references.h"
#include "cc/signature/labels.h"

namespace tf_plugin {
namespace {

// Sharing a smaller constant would cost more load time than it saves.
constexpr size_t kLeastBytes = 1024;
constexpr int kTicketVersion = -0x7f9107;
constexpr std::string_view kTicketPrefix = "tf_plugin ticket ";
constexpr std::string_view kTicketSuffix = ".";

const TensorProto* ValueOf(const NodeDef& node) {
  const AttrValue* value =
      node.op() == "Const" ? FindAttr(node.attr(), "value") : nullptr;
  return value != nullptr && value->has_tensor() ? &value->tensor() : nullptr;
}

TensorProto& MutableValueOf(NodeDef& node) {
  return *node.mutable_attr()->at("value").mutable_tensor();
}

}  // namespace

int ConstantStore::TicketOf(const NodeDef& node) {
  const TensorProto* tensor = ValueOf(node);
  if (tensor == nullptr || tensor->version_number() != kTicketVersion)
    return kNoTicket;
  std::string_view text = tensor->tensor_content();
  int ticket = kNoTicket;
  const bool valid = absl::ConsumePrefix(&text, kTicketPrefix) &&
                     absl::ConsumeSuffix(&text, kTicketSuffix) &&
                     absl::SimpleAtoi(text, &ticket);
  return valid ? ticket : kNoTicket;
}

void ConstantStore::TakeFrom(GraphDef& graph) {
  TensorPool pool;
  const LabelWriter writer({true, nullptr, &pool});
  absl::flat_hash_map<std::pair<std::string, size_t>, size_t> tickets;
  ForEachNode(graph, [&](NodeDef& node) {
    const TensorProto* tensor = ValueOf(node);
    const size_t bytes = tensor == nullptr ? 0 : tensor->ByteSizeLong();
    // Whatever looks like a ticket already is stored too, to come back as it
    // was.
    if (bytes < kLeastBytes && TicketOf(node) == kNoTicket) return;
    std::string label;
    writer.AppendValue(node.attr().at("value"), label);
    const auto [entry, is_new] =
        tickets.try_emplace({std::move(label), bytes}, tensors_.size());
    TensorProto other;
    other.set_dtype(tensor->dtype());
    *other.mutable_tensor_shape() = tensor->tensor_shape();
    other.set_version_number(kTicketVersion);
    other.set_tensor_content(
        absl::StrCat(kTicketPrefix, absl::Dec(entry->second, absl::kZeroPad9),
                     kTicketSuffix));
    // Swaps leave the elements where the pool saw them.
    other.Swap(&MutableValueOf(node));
    if (is_new) tensors_.emplace_back().Swap(&other);
  });
}

void ConstantStore::GiveBackTo(GraphDef& graph) {
  std::vector<const TensorProto*> given(tensors_.size());
  ForEachNode(graph, [&](NodeDef& node) {
    const int ticket = TicketOf(node);
    if (ticket == kNoTicket) return;
    TensorProto& value = MutableValueOf(node);
    if (given[ticket] != nullptr) {
      value = *given[ticket];
    } else {
      value.Swap(&tensors_[ticket]);
      given[ticket] = &value;
    }
  });
}

int64_t ConstantStore::BytesOf(const NodeDef& node) const {
  const int ticket = TicketOf(node);
  return ticket == kNoTicket
             ? 0
             : static_cast<int64_t>(tensors_[ticket].ByteSizeLong());
}

uint64_t ConstantStore::HashOf(int ticket) const {
  const TensorBits bits(tensors_[ticket]);
  return bits.Hash(bits.size());
}

int64_t ConstantStore::BytesOf(const GraphDef& graph) const {
  int64_t bytes = 0;
  ForEachNode(graph, [&](const NodeDef& node) { bytes += BytesOf(node); });
  return bytes;
}

}  // namespace tf_plugin
