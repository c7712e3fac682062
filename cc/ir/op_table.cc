#include "cc/ir/op_table.h"

#include <fnmatch.h>

#include <mutex>

namespace tf_plugin {
namespace {

constexpr OpRow With(Axes axes, const char* op, EnumSet<Is> kinds = {}) {
  return {op, kinds, Role::kPlain, axes};
}

constexpr OpRow LinearIn(std::initializer_list<int> inputs, const char* op) {
  OpRow row{op};
  for (const int input : inputs) row.linear_in |= 1U << input;
  return row;
}

// In a pattern, @(a|b) is a or b, and ?(a) is a or nothing.
constexpr OpRow kOpTable[] = {
    // Plumbing and control flow.
    {"Const", {Is::kConstant, Is::kFree}},
    {"Identity", {Is::kFree}, Role::kIdentity},
    {"IdentityN", {Is::kFree}, Role::kIdentityN},
    {"NoOp", {Is::kFree}, Role::kNoOp},
    {"_Arg", {}, Role::kArgument},
    {"_DeviceArg", {}, Role::kArgument},
    {"_Retval", {Is::kWritingNothing}, Role::kResult},
    {"_DeviceRetval", {Is::kWritingNothing}, Role::kResult},
    {"Placeholder?(V2|WithDefault)", {}, Role::kPlaceholder},
    {"?(Stateful)PartitionedCall", {}, Role::kCall},
    {"?(Stateless)@(If|Case)", {Is::kBranching}, Role::kCall},
    {"?(Stateless)While", {Is::kLoop}, Role::kCall},
    {"@(Switch|_SwitchN)", {Is::kFree}, Role::kSwitch},
    {"RefSwitch", {}, Role::kSwitch},
    {"Merge", {Is::kFree}, Role::kMerge},
    {"RefMerge", {}, Role::kMerge},
    {"?(Ref)Enter", {}, Role::kEnter},
    {"?(Ref)Exit", {}, Role::kExit},
    {"?(Ref)NextIteration", {}, Role::kNextIteration},
    {"LoopCond", {Is::kHeavy}, Role::kLoopCond},
    {"*@(Call|While)*", {Is::kHeavy}},
    {"@(Assert|CheckNumerics*)", {Is::kCheck, Is::kWritingNothing}},
    {"@(SaveV2|RestoreV2)", {Is::kCheckpointing}},
    // Shapes and layout.
    {"@(Reshape|Squeeze|Bitcast|ExpandDims|StopGradient|EnsureShape)",
     {Is::kFree}},
    {"@(Shape|ShapeN|Size|Rank)", {Is::kIgnoringValues, Is::kFree}},
    {"@(Zeros|Ones)Like", {Is::kIgnoringValues, Is::kExpanding}},
    {"@(BroadcastTo|Tile|Fill|Range)", {Is::kExpanding}},
    {"OneHot", {Is::kExpanding, Is::kComputing}},
    {"@(ConcatV2|Pack)", {Is::kJoining}},
    {"@(Slice|StridedSlice|TensorListGetItem|*Gather*)", {Is::kSelecting}},
    {"Gather*", {Is::kComputing}},
    {"Gather?(V2|Nd)", {Is::kLookup}},
    {"SparseSegment@(Sum|Mean|SqrtN)?(With*)", {Is::kLookup}},
    // Arithmetic. No kernel of a computing op hands on a buffer that another
    // node holds, and no pass of stock Grappler puts an input in its place.
    // Leaving one out only costs merges.
    {"@(Add|AddV2|AddN|AccumulateNV2|Sub|BiasAdd*)", {Is::kSum}},
    {"@(Mul|RealDiv|Div)", {Is::kProduct}},
    {"@(Relu|LeakyRelu|Elu|Selu|Sigmoid|Softplus|*Softmax)*", {Is::kComputing}},
    {"@(Tan*|Sin*|Cos|Cosh|Erf*|Exp|Expm1|Log|Log1p)", {Is::kComputing}},
    {"@(Sqrt*|Rsqrt*|Square*|Abs|Sign|Maximum|Minimum|FloorMod)",
     {Is::kComputing}},
    {"@(Bitwise*|Less*|Greater*|Equal|NotEqual|ArgM*)", {Is::kComputing}},
    {"@(Conv?D|DepthwiseConv|*FusedConv|*FusedBatchNorm|*Pool)*",
     {Is::kComputing}},
    // Products, transforms and factorizations.
    {"@(*MatMul*|Cholesky|Matrix*Solve)", {Is::kHeavy, Is::kComputing}},
    {"*@(Einsum|Conv|FFT|RNN)*", {Is::kHeavy}},
    {"*@(Cholesky|Solve|Svd|Eig|Determinant)*", {Is::kHeavy}},
    {"@(Conv[23]D|_FusedConv2D)", {Is::kConvolving}},
    {"MatrixSolve", {Is::kFactoring}},
    {"@(Qr|Lu|?(Batch)MatrixInverse)", {Is::kHeavy}},
    {"Matrix@(Exponential|Logarithm|SquareRoot)", {Is::kHeavy}},
    {"CudnnRNN*", {Is::kComputing, Is::kCudnnRnn}},
    {"@(FakeQuant|QuantizeAndDequantize)*", {Is::kQuantizing}},
    {"@(Where|Unique|UnsortedSegmentMax|TopKV2)", {Is::kListingPlaces}},
    // Axes. Each of these ops is named in full, and
    // tests/python/rows/test_op_table.py holds it to its kernel.
    With(Axes::kBroadcast, "@(Identity|StopGradient|Cast|ZerosLike|OnesLike)"),
    With(Axes::kBroadcast, "@(Abs|Neg|Sign|Square|Sqrt|Rsqrt|Reciprocal)"),
    With(Axes::kBroadcast, "@(Exp|Expm1|Log|Log1p|Erf|Erfc|Sin|Cos|Tanh)"),
    With(Axes::kBroadcast, "@(Floor|Ceil|Round|IsNan|IsInf|IsFinite)"),
    With(Axes::kBroadcast, "@(Relu|Relu6|LeakyRelu|Elu|Selu|Sigmoid)"),
    With(Axes::kBroadcast, "@(Softplus|Softsign|Bucketize|AsString)"),
    With(Axes::kBroadcast, "String@(Lower|Upper|Strip|Length)"),
    With(Axes::kBroadcast, "StringToHashBucket?(Fast|Strong)"),
    With(Axes::kBroadcast, "StaticRegex@(Replace|FullMatch)"),
    With(Axes::kBroadcast, "StringToNumber", Is::kFailing),
    With(Axes::kBroadcast, "@(Add|AddV2|Sub|Mul|RealDiv|DivNoNan|MulNoNan)"),
    With(Axes::kBroadcast, "@(Maximum|Minimum|SquaredDifference|SelectV2)"),
    With(Axes::kBroadcast, "@(?(Not)Equal|@(Less|Greater)?(Equal))"),
    With(Axes::kBroadcast, "@(Logical@(And|Or|Not)|Bitwise@(And|Or|Xor))"),
    With(Axes::kBroadcast, "@(Div|FloorDiv|FloorMod|Pow)",
         Is::kFailingOnIntegers),
    With(Axes::kSameShape, "@(AddN|ClipByValue|StringJoin)"),
    With(Axes::kSelect, "Select"),
    With(Axes::kBiasAdd, "BiasAdd"),
    With(Axes::kBatchNorm, "FusedBatchNormV3"),
    With(Axes::kBatch, "@(Conv[23]D|_FusedConv2D|DepthwiseConv2dNative)"),
    With(Axes::kBatch,
         "@(@(Max|Avg)Pool?(3D)|Resize@(Bilinear|NearestNeighbor))"),
    With(Axes::kBatch, "ParseExampleV2", {Is::kFailing, Is::kParsing}),
    With(Axes::kLast, "@(Softmax|LogSoftmax|TopKV2)"),
    With(Axes::kAlong, "@(Cumsum|Cumprod|ReverseV2)"),
    With(Axes::kReduce, "@(Sum|Mean|Prod|Max|Min|All|Any|ArgMax|ArgMin)"),
    With(Axes::kMatMul, "@(MatMul|_FusedMatMul|BatchMatMulV[23])"),
    With(Axes::kEinsum, "Einsum"),
    With(Axes::kGather, "@(GatherV2|ResourceGather)", Is::kFailing),
    With(Axes::kFind, "LookupTableFindV2", Is::kFailing),
    With(Axes::kConcat, "ConcatV2"),
    With(Axes::kPack, "Pack"),
    With(Axes::kUnpack, "Unpack"),
    With(Axes::kSplit, "@(Split|SplitV)"),
    With(Axes::kTranspose, "Transpose"),
    With(Axes::kReshape, "@(Reshape|ExpandDims|Squeeze)"),
    With(Axes::kEnsureShape, "EnsureShape"),
    With(Axes::kStridedSlice, "StridedSlice"),
    With(Axes::kSlice, "Slice"),
    With(Axes::kPad, "@(Pad|PadV2)"),
    With(Axes::kTile, "Tile"),
    With(Axes::kBroadcastTo, "BroadcastTo"),
    With(Axes::kOneHot, "OneHot"),
    With(Axes::kFirstOfMany, "IdentityN"),
    // Linear ops, which backward passes are made of. Each is named in full.
    {"@(Identity|Neg|Add|AddV2|AddN|Sub|Select|SelectV2|ZerosLike)",
     {Is::kAdditive}},
    {"@(Reshape|ExpandDims|Squeeze|Transpose|Tile|BroadcastTo|Pad|ReverseV2)",
     {Is::kAdditive}},
    {"@(ConcatV2|Pack|Unpack|Split|SplitV|Slice|StridedSlice?(Grad))",
     {Is::kAdditive}},
    {"@(Sum|Mean|Cumsum|GatherV2|UnsortedSegmentSum|BiasAddGrad|AvgPoolGrad)",
     {Is::kAdditive}},
    LinearIn({0, 1}, "@(Mul|MatMul|BatchMatMulV2|Einsum|Conv2D)"),
    LinearIn({0}, "@(RealDiv|DivNoNan|FusedBatchNormGradV3)"),
    LinearIn({0}, "@(Relu|Relu6|LeakyRelu|Elu|Selu|Softplus|Softsign)Grad"),
    LinearIn({1}, "@(Tanh|Sigmoid|Sqrt|Rsqrt|Reciprocal)Grad"),
    LinearIn({2}, "MaxPoolGrad"),
    LinearIn({1, 2}, "@(Conv2D|DepthwiseConv2dNative)BackpropInput"),
    LinearIn({0, 2}, "@(Conv2D|DepthwiseConv2dNative)BackpropFilter"),
    LinearIn({1, 2}, "Conv3DBackpropInputV2"),
    LinearIn({0, 2}, "Conv3DBackpropFilterV2"),
    // Variables and tables.
    {"VarHandleOp", {Is::kVariable}},
    {"Variable?(V2)", {Is::kRefVariable}},
    {"ReadVariableOp", {Is::kReading, Is::kReadingWhole, Is::kFree}},
    {"ResourceGather?(Nd)",
     {Is::kReading, Is::kReadingRows, Is::kLookup, Is::kHeavy}},
    {"@(VariableShape|DisableCopyOnRead)",
     {Is::kReading, Is::kInspecting, Is::kFree}},
    {kStopCopiesOp, {Is::kReading, Is::kInspecting, Is::kFree}},
    {"_ReadVariablesOp", {Is::kReading, Is::kInspecting}},
    {"VarIsInitializedOp", {Is::kInspecting, Is::kWritingNothing}},
    {"@(Assign*VariableOp|ResourceApply*)", {Is::kWritingWhole}},
    {"LookupTable@(Find|Size)V2", {Is::kReading}},
    {"*TableFind*", {Is::kHeavy}},
    {"*MutableDenseHashTable*", {Is::kDenseTable}},
    {"LookupTableImport*", {Is::kAdoptingBuckets}},
    {"LookupTableExport*", {Is::kLendingBuckets}},
    {"LookupTable@(Insert|Remove)*", {Is::kWritingBuckets}},
    {"PrintV2", {Is::kWritingNothing, Is::kKeepingNothing}},
    {"@(Timestamp|TensorArray*|Stack*V2)", {Is::kWritingNothing}},
    {"Random@(Uniform*|StandardNormal|Gamma|Poisson*)", {Is::kWritingNothing}},
    {"XlaDynamic?(Update)Slice", {Is::kWritingNothing, Is::kKeepingNothing}},
    {"@(TruncatedNormal|Multinomial)", {Is::kWritingNothing}},
    // Writers into their inputs. oneDNN's quantized kernels add into their
    // summand.
    {"*[Ii]n[Pp]lace*", {Is::kInPlace}},
    {"@(*Quantized*Sum*|_FusedQuantized*)", {Is::kInPlace}},
    {"*PyFunc*", {Is::kCallback}},
    {"*TPU*", {Is::kForTpu}},
    // Files and the outside world.
    {"@(ReadFile|MatchingFiles|ImmutableConst|GenerateVocabRemapping)",
     {Is::kHidingState}},
    {"@(DecodeProtoV2|EncodeProto|PyFuncStateless|Abort|GetDeadline)",
     {Is::kHidingState}},
    // State behind a string handle, in the kernel, or in a global.
    {"@(TensorArray*|*Dataset*|SdcaOptimizer*|CustomAggregator)",
     {Is::kHidingState}},
    // Debugger and compiler hooks.
    {"@(Debug*|Copy|CopyHost|?(_)Xla*|MlirPassthroughOp)", {Is::kHidingState}},
    // Communication.
    {"@(DTensor|Relayout|CopyToMesh|Collective|CrossReplica|Infeed)*",
     {Is::kHidingState}},
    {"@(AllToAll|GetTpuTaskId)", {Is::kHidingState}},
    // The first runs on dead inputs. The others fill a buffer that another node
    // made.
    {"@(ControlTrigger|*ParallelConcat*)", {Is::kHidingState}},
};

}  // namespace

OpRow RowOf(std::string_view op) {
  // Never destroyed: TensorFlow's threads can outlive static destructors.
  static auto* const known = new absl::flat_hash_map<std::string, OpRow>;
  static auto* const mutex = new std::mutex;
  const std::scoped_lock lock(*mutex);
  const auto [entry, is_new] = known->try_emplace(op, OpRow{"*"});
  for (const OpRow& row : is_new ? kOpTable : absl::Span<const OpRow>()) {
    if (fnmatch(row.op, entry->first.c_str(), FNM_EXTMATCH) != 0) continue;
    entry->second.kinds.Include(row.kinds);
    entry->second.role = std::max(entry->second.role, row.role);
    entry->second.axes = std::max(entry->second.axes, row.axes);
    entry->second.linear_in |= row.linear_in;
  }
  return entry->second;
}

}  // namespace tf_plugin
