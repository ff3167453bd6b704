// A whole backend, with no torch: it lowers a .pt2, plans its memory, and runs it in that arena.
// The kernels are slow and plain, and enough for a Llama. Tensors come and go as raw bytes.
//
//   tiny_backend llama.pt2 < input_ids.bin > logits.bin

#include <fxir/fxir.h>

#include <cmath>
#include <cstring>
#include <iostream>
#include <map>
#include <valarray>

namespace {

using Index = std::vector<int64_t>;

[[noreturn]] void Fail(const std::string& message) { throw std::runtime_error(message); }

// A tensor where it lies: in the arena, among the inputs, or in the mapped file.
struct View {
  const std::byte* memory = nullptr;
  fxir::TensorType type;

  size_t rank() const { return type.sizes.size(); }
  size_t Axis(const fxir::Arg& dim) const { return dim.as_int() + (dim.as_int() < 0 ? rank() : 0); }
  int64_t size(size_t axis) const { return type.sizes[axis].as_int(); }
  size_t item_size() const { return fxir::ItemSize(type.dtype); }

  // In bytes. It broadcasts: the index may be longer, and counts for nothing where a size is 1.
  size_t OffsetOf(const Index& index) const {
    int64_t offset = type.offset.as_int();
    for (size_t i = 0; i < rank(); ++i) {
      const int64_t stride = size(i) > 1 ? type.strides.value()[i].as_int() : 0;
      offset += index[index.size() - rank() + i] * stride;
    }
    return offset * item_size();
  }

  // Calls `use` with a zero of the elements' type.
  double WithType(const auto& use) const {
    if (type.dtype == fxir::DType::kFloat32) return use(float{});
    if (type.dtype == fxir::DType::kInt64) return use(int64_t{});
    if (type.dtype == fxir::DType::kBool) return use(bool{});
    Fail("no kernel takes " + fxir::Value(type).ToString());
  }
  double operator[](const Index& index) const {
    return WithType([&](auto x) { return std::memcpy(&x, memory + OffsetOf(index), sizeof x), x; });
  }
  void Store(std::byte* to, double value) const {
    WithType([&](auto x) { return x = value, std::memcpy(to, &x, sizeof x), x; });
  }

  void ForEachIndex(const std::function<void(const Index&)>& visit, Index index = {}) const {
    if (index.size() == rank()) return visit(index);
    for (index.push_back(0); index.back() < size(index.size() - 1); ++index.back()) {
      ForEachIndex(visit, index);
    }
  }
};

// One element of one call's result, which is what a kernel computes.
struct Element {
  const fxir::Call& call;
  const fxir::NodeMap<View>& views;
  const Index& index;

  const View& tensor(size_t place) const { return views[call.arg(place).as_node()]; }

  // Of the argument at `place`, which may be a number.
  double operator[](size_t place) const {
    const fxir::Arg x = call.arg(place);
    if (x.is_node()) return tensor(place)[index];
    return x.is_float() ? x.as_float() : x.is_bool() ? x.as_bool() : x.as_int();
  }

  // The first argument's elements along the dimension that the second names.
  std::valarray<double> Row() const {
    const fxir::Arg dim = call.arg(1);
    if (dim.is_none() || dim.size() > 1 || call.arg("keepdim") == fxir::Arg(false)) {
      Fail("'" + call.node()->name() + "' must reduce one dimension, and keep it");
    }
    const size_t axis = tensor(0).Axis(dim.is_int() ? dim : dim[0]);
    std::valarray<double> row(tensor(0).size(axis));
    Index at = index;
    for (at[axis] = 0; at[axis] < std::ssize(row); ++at[axis]) row[at[axis]] = tensor(0)[at];
    return row;
  }
};

double Softmax(const Element& e) {
  const std::valarray<double> row = e.Row();
  return std::exp(e[0] - row.max()) / std::exp(row - row.max()).sum();
}

double Product(const Element& e) {
  Index left = e.index;
  Index right = e.index;
  double sum = 0;
  for (int64_t k = 0; k < e.tensor(0).size(left.size() - 1); ++k) {
    left.back() = right[right.size() - 2] = k;
    sum += e.tensor(0)[left] * e.tensor(1)[right];
  }
  return sum;
}

double Concatenate(const Element& e) {
  Index at = e.index;
  for (const fxir::Arg& part : e.call.arg(0)) {
    const View& x = e.views[part.as_node()];
    const size_t axis = x.Axis(e.call.arg(1));
    if (at[axis] < x.size(axis)) return x[at];
    at[axis] -= x.size(axis);
  }
  return 0;
}

double Embedding(const Element& e) {
  const auto row = static_cast<int64_t>(e.tensor(1)[Index(e.index.begin(), e.index.end() - 1)]);
  if (row < 0 || row >= e.tensor(0).size(0)) Fail("a token is out of range");
  return e.tensor(0)[{row, e.index.back()}];
}

using E = const Element&;
const std::map<std::string_view, double (*)(E)> kKernels = {
    {"clone", [](E e) { return e[0]; }},
    {"neg", [](E e) { return -e[0]; }},
    {"add", [](E e) { return e[0] + e[1] * e[2]; }},
    {"mul", [](E e) { return e[0] * e[1]; }},
    {"pow", [](E e) { return std::pow(e[0], e[1]); }},
    {"rsqrt", [](E e) { return 1 / std::sqrt(e[0]); }},
    {"sigmoid", [](E e) { return 1 / (1 + std::exp(-e[0])); }},
    {"ne", [](E e) { return e[0] != e[1] ? 1.0 : 0.0; }},
    {"where", [](E e) { return e[0] != 0 ? e[1] : e[2]; }},
    {"any", [](E e) { return std::abs(e.Row()).sum(); }},
    {"mean", [](E e) { return e.Row().sum() / e.Row().size(); }},
    {"_softmax", Softmax},
    {"mm", Product},
    {"bmm", Product},
    {"cat", Concatenate},
    {"embedding", Embedding}};

View ReadInput(View view, std::vector<std::byte>& bytes) {
  view.ForEachIndex([&](const Index& i) {
    bytes.resize(std::max(bytes.size(), view.OffsetOf(i) + view.item_size()));
    std::cin.read(reinterpret_cast<char*>(&bytes[view.OffsetOf(i)]), view.item_size());
    if (!std::cin) Fail("standard input ends within " + fxir::Value(view.type).ToString());
  });
  return {bytes.data(), view.type};
}

void Run(const char* path) {
  const std::shared_ptr<fxir::GraphModule> module = fxir::Load(path);
  fxir::RunPasses(*module,
                  "specialize,functionalize,decompose,strip_checks,fold_constants,cse,dce,prune");
  const fxir::Shapes shapes = fxir::InferShapes(*module);
  const fxir::MemoryPlan plan = fxir::PlanMemory(*module);

  std::vector<std::byte> arena(plan.size());
  std::vector<std::vector<std::byte>> inputs;
  fxir::NodeMap<View> views;
  fxir::CallResolver resolver(module->graph());
  for (const fxir::Node* node : module->graph().nodes()) {
    if (node->op() == fxir::Op::kOutput) break;
    const fxir::Call call = resolver.Resolve(node);
    const bool is_computed = node->is_call() && !call.has(fxir::Trait::kView);
    if (is_computed && !kKernels.contains(call.name())) Fail("no kernel: " + node->target().str());
    View& view = views[node] = {.type = shapes.values[node].tensor()};
    if (is_computed) {
      std::byte* memory = arena.data() + plan.OffsetOf(node).value();
      view.ForEachIndex([&, kernel = kKernels.at(call.name())](const Index& i) {
        view.Store(memory + view.OffsetOf(i), kernel({call, views, i}));
      });
      view.memory = memory;
    } else if (const fxir::Tensor* weight = module->WeightOf(node)) {
      view.memory = weight->storage()->data();
    } else if (node->is_call()) {
      view.memory = views[shapes.view_of[node]].memory;
    } else {
      view = ReadInput(view, inputs.emplace_back());
    }
  }
  for (const fxir::Arg& result : module->graph().output_node()->arg(0)) {
    const View& x = views[result.as_node()];
    x.ForEachIndex([&](const Index& i) {
      std::cout.write(reinterpret_cast<const char*>(x.memory + x.OffsetOf(i)), x.item_size());
    });
  }
}

}  // namespace

int main(int argc, char** argv) try {
  argc == 2 ? Run(argv[1]) : Fail("usage: tiny_backend MODEL.pt2 < INPUTS > RESULTS");
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
