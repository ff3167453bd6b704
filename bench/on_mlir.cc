// The workloads on MLIR in its fastest form: a minimal registered dialect of pure operations, no
// threads, no builder, and names, types and attributes looked up once.

#include <array>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "llvm/Support/MemoryBufferRef.h"
#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/OwningOpRef.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"
#include "mlir/Transforms/CSE.h"
#include "workloads.h"

namespace bench {

namespace trait = mlir::OpTrait;

// By Kind, and then the operation that holds the others.
constexpr std::array kOpNames = {"fx.input", "fx.add", "fx.relu", "fx.scale",  "fx.view",
                                 "fx.mul",   "fx.neg", "fx.cat",  "fx.output", "fx.graph"};
constexpr size_t kGraphOp = kOpNames.size() - 1;

template <typename Self, size_t kIndex, template <typename> class... Traits>
struct NamedOp : mlir::Op<Self, trait::VariadicOperands, Traits...> {
  using mlir::Op<Self, trait::VariadicOperands, Traits...>::Op;
  static llvm::StringRef getOperationName() { return kOpNames[kIndex]; }
  static llvm::ArrayRef<llvm::StringRef> getAttributeNames() { return {}; }
};

template <Kind kKind>
struct PureOp : NamedOp<PureOp<kKind>, size_t(kKind), trait::OneResult,
                        mlir::MemoryEffectOpInterface::Trait> {
  using PureOp::NamedOp::NamedOp;
  void getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>&) {}
};

struct InputOp : NamedOp<InputOp, size_t(Kind::kInput), trait::OneResult> {
  using NamedOp::NamedOp;
};

struct OutputOp : NamedOp<OutputOp, size_t(Kind::kOutput), trait::IsTerminator> {
  using NamedOp::NamedOp;
};

struct GraphOp : NamedOp<GraphOp, kGraphOp, trait::OneRegion> {
  using NamedOp::NamedOp;
};

struct FxDialect : mlir::Dialect {
  explicit FxDialect(mlir::MLIRContext* context)
      : Dialect(getDialectNamespace(), context, mlir::TypeID::get<FxDialect>()) {
    addOperations<InputOp, PureOp<Kind::kAdd>, PureOp<Kind::kRelu>, PureOp<Kind::kScale>,
                  PureOp<Kind::kView>, PureOp<Kind::kMul>, PureOp<Kind::kNeg>, PureOp<Kind::kCat>,
                  OutputOp, GraphOp>();
  }
  static llvm::StringRef getDialectNamespace() { return "fx"; }
};

namespace {

// What all graphs share.
struct Vocabulary {
  Vocabulary() {
    context.loadDialect<FxDialect>();
    for (const char* name : kOpNames) names.emplace_back(name, &context);
  }

  mlir::DictionaryAttr Holding(mlir::Attribute value) {
    return builder.getDictionaryAttr(builder.getNamedAttr("value", value));
  }

  mlir::MLIRContext context{mlir::MLIRContext::Threading::DISABLED};
  mlir::Builder builder{&context};
  mlir::Location location = builder.getUnknownLoc();
  mlir::Type tensor = mlir::UnrankedTensorType::get(builder.getF32Type());
  mlir::DictionaryAttr nothing = builder.getDictionaryAttr({});
  mlir::DictionaryAttr half = Holding(builder.getF64FloatAttr(0.5));
  mlir::DictionaryAttr sizes = Holding(builder.getDenseI64ArrayAttr({8, 16, -1}));
  std::vector<mlir::OperationName> names;
};

Vocabulary* words;

class MlirGraph {
 public:
  using Node = mlir::Operation*;

  MlirGraph()
      : graph_(mlir::Operation::create(words->location, words->names[kGraphOp], {}, {},
                                       words->nothing, nullptr, {}, /*numRegions=*/1)),
        body_(&graph_->getRegion(0).emplaceBlock()) {}

  Node Input() { return Append(Kind::kInput, {}); }
  Node Add(Node a, Node b) { return Append(Kind::kAdd, {Result(a), Result(b)}); }
  Node Relu(Node a) { return Append(Kind::kRelu, Result(a)); }
  Node Scale(Node a) { return Append(Kind::kScale, Result(a), words->half); }
  Node View(Node a) { return Append(Kind::kView, Result(a), words->sizes); }
  Node Mul(Node a, Node b) { return Append(Kind::kMul, {Result(a), Result(b)}); }
  Node Neg(Node a) { return Append(Kind::kNeg, Result(a)); }
  Node Cat(std::span<const Node> parts) {
    std::vector<mlir::Value> values;
    for (Node part : parts) values.push_back(Result(part));
    return Append(Kind::kCat, values);
  }
  void Output(Node a) { body_->push_back(Create(Kind::kOutput, {}, Result(a), words->nothing)); }

  Node ReluAfter(Node a) {
    Node relu = Create(Kind::kRelu, words->tensor, Result(a), words->nothing);
    body_->getOperations().insertAfter(a->getIterator(), relu);
    return relu;
  }
  void InterposeRelu(Node a) {
    Node relu = ReluAfter(a);
    Result(a).replaceAllUsesExcept(Result(relu), relu);
  }
  void ReplaceUses(Node a, Node b) { Result(a).replaceAllUsesWith(Result(b)); }
  void SetFirstArg(Node a, Node b) { a->setOperand(0, Result(b)); }
  void Erase(Node a) { a->erase(); }
  bool IsBefore(Node a, Node b) const { return a->isBeforeInBlock(b); }

  void EliminateDeadCode() {
    for (mlir::Operation& op : llvm::make_early_inc_range(llvm::reverse(*body_))) {
      if (mlir::isOpTriviallyDead(&op)) op.erase();
    }
  }
  void EliminateDuplicates() {
    mlir::IRRewriter rewriter(&words->context);
    mlir::DominanceInfo dominance;
    mlir::eliminateCommonSubExpressions(rewriter, dominance, *graph_);
  }
  void Lint() const { Check(succeeded(mlir::verify(*graph_)), "the graph verifies"); }
  MlirGraph Clone() const { return MlirGraph(graph_.get()->clone()); }

  std::string ToBytes() const {
    std::string bytes;
    llvm::raw_string_ostream out(bytes);
    Check(succeeded(mlir::writeBytecodeToFile(*graph_, out)), "the graph can be written");
    return bytes;
  }
  static MlirGraph FromBytes(const std::string& bytes) {
    const mlir::ParserConfig config(&words->context, /*verifyAfterParse=*/false);
    mlir::Block top;
    Check(succeeded(mlir::readBytecodeFile({bytes, "graph"}, &top, config)), "the bytes load");
    Node graph = &top.front();
    graph->remove();
    return MlirGraph(graph);
  }

  static Recorder::Id Id(Node a) { return Result(a).getAsOpaquePointer(); }

  template <typename Visit>
  void ForEachInput(Visit visit) const {
    for (mlir::Operation& op : *body_) {
      for (mlir::OpOperand& input : op.getOpOperands()) visit(input.get().getAsOpaquePointer());
    }
  }

  void Describe(Recorder& recorder) const {
    for (mlir::Operation& op : *body_) {
      std::vector<Recorder::Id> inputs;
      for (mlir::Value input : op.getOperands()) inputs.push_back(input.getDefiningOp());
      recorder.Add(&op, Kind(llvm::find(words->names, op.getName()) - words->names.begin()),
                   inputs);
    }
  }

 private:
  explicit MlirGraph(Node graph) : graph_(graph), body_(&graph->getRegion(0).front()) {}

  static mlir::Value Result(Node a) { return a->getResult(0); }

  static Node Create(Kind kind, mlir::TypeRange results, mlir::ValueRange operands,
                     mlir::DictionaryAttr attributes) {
    return mlir::Operation::create(words->location, words->names[size_t(kind)], results, operands,
                                   attributes, nullptr, {}, /*numRegions=*/0);
  }

  Node Append(Kind kind, mlir::ValueRange operands,
              mlir::DictionaryAttr attributes = words->nothing) {
    Node node = Create(kind, words->tensor, operands, attributes);
    body_->push_back(node);
    return node;
  }

  mlir::OwningOpRef<mlir::Operation*> graph_;
  mlir::Block* body_;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Vocabulary words;
  bench::words = &words;
  bench::Workloads<bench::MlirGraph>::RegisterAll();
  return bench::Main(argc, argv);
}
