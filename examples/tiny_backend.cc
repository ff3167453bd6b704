// A whole backend, with no torch: it lowers a .pt2, plans its memory, and runs it in that arena.
// The kernels are slow and plain, and enough for a Llama. Tensors come and go as raw bytes.
//
//   tiny_backend llama.pt2 input_ids.bin > logits.bin

#include <fxir/fxir.h>

#include <cmath>
#include <cstring>
#include <fstream>
#include <iostream>
#include <map>

namespace {

using Index = std::vector<int64_t>;

// A tensor where it lies: in the arena, among the inputs, or in the mapped file.
struct View {
  const std::byte* memory = nullptr;
  fxir::TensorType type;

  size_t rank() const { return type.sizes.size(); }
  size_t Axis(const fxir::Arg& dim) const { return dim.as_int() + (dim.as_int() < 0 ? rank() : 0); }
  int64_t size(size_t axis) const { return type.sizes[axis].as_int(); }

  // In bytes. It broadcasts: the index may be longer, and counts for nothing where a size is 1.
  size_t OffsetOf(const Index& index) const {
    int64_t offset = type.offset.as_int();
    for (size_t i = 0; i < rank(); ++i) {
      if (size(i) > 1)
        offset += index[index.size() - rank() + i] * type.strides.value()[i].as_int();
    }
    return offset * fxir::ItemSize(type.dtype);
  }

  // Calls `use` with a zero of the elements' type.
  double WithType(const auto& use) const {
    if (type.dtype == fxir::DType::kFloat32) return use(float{});
    if (type.dtype == fxir::DType::kInt64) return use(int64_t{});
    if (type.dtype == fxir::DType::kBool) return use(bool{});
    throw std::runtime_error("no kernel takes " + fxir::Value(type).ToString());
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
  std::vector<double> Row() const {
    const fxir::Arg dim = call.arg(1);
    if (dim.is_none() || dim.size() > 1 || call.arg("keepdim") == fxir::Arg(false)) {
      throw std::runtime_error("'" + call.node()->name() +
                               "' must reduce one dimension, and keep it");
    }
    const size_t axis = tensor(0).Axis(dim.is_int() ? dim : dim[0]);
    std::vector<double> row(tensor(0).size(axis));
    Index at = index;
    for (at[axis] = 0; at[axis] < std::ssize(row); ++at[axis]) row[at[axis]] = tensor(0)[at];
    return row;
  }
};

double Sum(const std::vector<double>& row, const std::function<double(double)>& term) {
  double sum = 0;
  for (const double x : row) sum += term(x);
  return sum;
}

double Softmax(const Element& e) {
  const std::vector<double> row = e.Row();
  const auto exp = [most = std::ranges::max(row)](double x) { return std::exp(x - most); };
  return exp(e[0]) / Sum(row, exp);
}

double Product(const Element& e, const View& a, const View& b) {
  Index left = e.index;
  Index right = e.index;
  double sum = 0;
  for (int64_t k = 0; k < a.size(a.rank() - 1); ++k) {
    left.back() = right[right.size() - 2] = k;
    sum += a[left] * b[right];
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
  if (row < 0 || row >= e.tensor(0).size(0)) throw std::runtime_error("a token is out of range");
  return e.tensor(0)[{row, e.index.back()}];
}

using E = const Element&;
const std::map<std::string_view, double (*)(E)> kKernels = {
    {"clone", [](E e) { return e[0]; }},
    {"full_like", [](E e) { return e[1]; }},
    {"neg", [](E e) { return -e[0]; }},
    {"add", [](E e) { return e[0] + e[1] * e[2]; }},
    {"mul", [](E e) { return e[0] * e[1]; }},
    {"pow", [](E e) { return std::pow(e[0], e[1]); }},
    {"rsqrt", [](E e) { return 1 / std::sqrt(e[0]); }},
    {"sigmoid", [](E e) { return 1 / (1 + std::exp(-e[0])); }},
    {"eq", [](E e) { return e[0] == e[1] ? 1.0 : 0.0; }},
    {"logical_not", [](E e) { return e[0] == 0 ? 1.0 : 0.0; }},
    {"where", [](E e) { return e[0] != 0 ? e[1] : e[2]; }},
    {"any", [](E e) { return Sum(e.Row(), [](double x) { return x != 0; }); }},
    {"mean", [](E e) { return Sum(e.Row(), std::identity()) / std::ssize(e.Row()); }},
    {"_softmax", Softmax},
    {"mm", [](E e) { return Product(e, e.tensor(0), e.tensor(1)); }},
    {"bmm", [](E e) { return Product(e, e.tensor(0), e.tensor(1)); }},
    {"addmm", [](E e) { return e[3] * e[0] + e[4] * Product(e, e.tensor(1), e.tensor(2)); }},
    {"cat", Concatenate},
    {"embedding", Embedding}};

void Run(const char* path, std::span<char*> input_files) {
  const std::shared_ptr<fxir::GraphModule> module = fxir::Load(path);
  fxir::RunPasses(*module,
                  "specialize,functionalize,decompose,strip_checks,fold_constants,cse,dce,prune");
  const fxir::Shapes shapes = fxir::InferShapes(*module);
  const fxir::MemoryPlan plan = fxir::PlanMemory(*module);
  std::cerr << plan.buffers().size() << " buffers in an arena of " << plan.size() << " bytes\n";

  std::vector<std::byte> arena(plan.size());
  std::vector<std::vector<std::byte>> inputs;
  fxir::NodeMap<View> views;
  fxir::CallResolver resolver(module->graph());
  for (const fxir::Node* node : module->graph().nodes()) {
    if (node->op() == fxir::Op::kOutput) break;
    View& view = views[node] = {.type = shapes.values[node].tensor()};
    if (const fxir::Tensor* weight = module->WeightOf(node)) {
      view.memory = weight->storage()->data();
    } else if (node->op() == fxir::Op::kPlaceholder) {
      std::vector<std::byte>& bytes = inputs.emplace_back();
      view.ForEachIndex([&](const Index& i) {
        bytes.resize(std::max(bytes.size(), view.OffsetOf(i) + fxir::ItemSize(view.type.dtype)));
      });
      std::ifstream file(inputs.size() <= input_files.size() ? input_files[inputs.size() - 1] : "",
                         std::ios::binary);
      if (!file.read(reinterpret_cast<char*>(bytes.data()), std::ssize(bytes)) ||
          file.peek() != EOF) {
        throw std::runtime_error("'" + node->name() + "' needs a file of " +
                                 shapes.values[node].ToString());
      }
      view.memory = bytes.data();
    } else if (const fxir::Call call = resolver.Resolve(node); call.has(fxir::Trait::kView)) {
      view.memory = views[shapes.view_of[node]].memory;
    } else {
      const auto kernel = kKernels.find(call.name());
      if (kernel == kKernels.end())
        throw std::runtime_error("no kernel for " + node->target().str());
      std::byte* memory = arena.data() + plan.OffsetOf(node).value();
      view.ForEachIndex([&](const Index& i) {
        view.Store(memory + view.OffsetOf(i), kernel->second({call, views, i}));
      });
      view.memory = memory;
    }
  }
  for (const fxir::Arg& result : module->graph().output_node()->arg(0)) {
    const View& view = views[result.as_node()];
    view.ForEachIndex([&](const Index& i) {
      std::cout.write(reinterpret_cast<const char*>(view.memory + view.OffsetOf(i)),
                      fxir::ItemSize(view.type.dtype));
    });
  }
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) throw std::runtime_error("usage: tiny_backend MODEL.pt2 INPUT... > RESULTS");
  Run(argv[1], {argv + 2, argv + argc});
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
