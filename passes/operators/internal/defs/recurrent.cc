// Recurrent layers and their cells.

#include "fxir/passes/operators/internal/decompositions/recurrent.h"

#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

constexpr int kLstmGates = 4;
constexpr int kGruGates = 3;

struct Recurrence {
  Int gates;
  Dim input;
  Dim hidden;
  Dim state;  // Less than `hidden` in an LSTM that projects.
  Dim layers = 1;
  Dim directions = 1;
  bool is_batch_first = false;
};

// Each spelling says what it is in its own way.
using Reader = std::function<Recurrence(const Arguments&)>;

Reader OfLayer(int gates) {
  return [=](const Arguments& call) -> Recurrence {
    const Module& layer = call.layer();
    const Int hidden = SettingOf(layer, "hidden_size");
    const Int projected = SettingOf(layer, "proj_size", 0);
    return {gates,
            SettingOf(layer, "input_size"),
            hidden,
            projected > 0 ? projected : hidden,
            SettingOf(layer, "num_layers", 1),
            SettingOf(layer, "bidirectional", 0) + 1,
            SettingOf(layer, "batch_first", 0) != 0};
  };
}

Reader OfFunction(int gates) {
  return [=](const Arguments& call) -> Recurrence {
    if (call.Takes("batch_sizes")) throw Undetermined{"its sequences are packed"};
    const std::vector<Shape> states =
        call.IsTensor("hx") ? std::vector{call.Tensor("hx")} : call.Tensors("hx");
    return {gates,
            call.Tensors("params")[0].size(1),
            states.back().size(-1),
            states[0].size(-1),
            call.Size("num_layers"),
            call.Size("bidirectional") + 1,
            call.Flag("batch_first")};
  };
}

// One direction of one LSTM layer, which is what `lstm` becomes on a CPU.
Recurrence OfMkldnn(const Arguments& call) {
  return {kLstmGates, call.Tensor(1).size(1), call.Size("hidden_size"), call.Size("hidden_size")};
}

Recurrence OfCudnn(const Arguments& call) {
  const Int mode = call.Number("mode");  // 2 and 3 are cuDNN's numbers for an LSTM and a GRU.
  if (!call.SizeList("batch_sizes").empty()) throw Undetermined{"its sequences are packed"};
  return {mode == 2   ? kLstmGates
          : mode == 3 ? kGruGates
                      : 1,
          call.Tensor().size(-1),
          call.Size("hidden_size"),
          call.Tensor("hx").size(-1),
          call.Size("num_layers"),
          call.Size("bidirectional") + 1,
          call.Flag("batch_first")};
}

Reader OfCell(int gates) {
  return [=](const Arguments& call) -> Recurrence {
    const Shape weight =
        call.Takes("w_ih") ? call.Tensor("w_ih") : WeightOf(call.layer(), "weight_ih");
    return {gates, weight.size(1), weight.size(0) / gates, weight.size(0) / gates};
  };
}

// The sizes of the input, as the steps and then the batch, if there is one.
Sizes StepsAndBatch(const Shape& input, const Recurrence& rnn) {
  if ((input.rank() != 2 && input.rank() != 3) || Conflict(input.size(-1), rnn.input)) {
    Mismatch("the input ", input, " does not fit a layer of ", rnn.input, " features");
  }
  Sizes sizes = Part(input.sizes, 0, -1);
  if (rnn.is_batch_first) std::swap(sizes.front(), sizes.back());
  return sizes;
}

// The outputs of all steps, the last hidden state and, for an LSTM, the last cell state.
std::vector<Value> Recur(const Arguments& call, const Recurrence& rnn) {
  const Shape input = call.Tensor();
  const Sizes sizes = StepsAndBatch(input, rnn);
  const auto stacked = [&](const Dim& first, const Dim& last) {
    return input.With(Join(Join({first}, Part(sizes, 1)), {last}));
  };
  const Shape output = stacked(sizes[0], rnn.directions * rnn.state);
  std::vector<Value> results = {
      rnn.is_batch_first && input.rank() == 3 ? output.Permuted({1, 0, 2}) : output,
      stacked(rnn.layers * rnn.directions, rnn.state)};
  if (rnn.gates == kLstmGates) results.push_back(stacked(rnn.layers * rnn.directions, rnn.hidden));
  return results;
}

// Each layer multiplies all its inputs at once, and its state one step at a time.
void AddSteps(const WorkContext& call, const Recurrence& rnn, const Dim& steps, const Dim& batch) {
  const DType dtype = call.Output().dtype;
  const Dim width = rnn.gates * rnn.hidden;
  const Dim passes = rnn.layers * rnn.directions;
  call.Multiply({1, steps * batch, rnn.input, width, dtype}, rnn.directions);
  call.Multiply({1, steps * batch, rnn.directions * rnn.state, width, dtype},
                passes - rnn.directions);
  call.Multiply({1, batch, rnn.state, width, dtype}, passes * steps);
  if (!Identical(rnn.state, rnn.hidden))
    call.Multiply({1, batch, rnn.hidden, rnn.state, dtype}, passes * steps);
  const Shape gates = call.Output().With({batch, width});
  call.Add({primitive::Elementwise{gates, {gates, gates}, 4}, Concrete(passes * steps)});
  call.Hold(gates.bytes() * steps);
}

BuiltinWorkRule RecurrentWork(const Reader& read, int passes = 1) {
  return [=](WorkContext& call) {
    const Recurrence rnn = read(call);
    const Sizes sizes = StepsAndBatch(call.Tensor(), rnn);
    for (int i = 0; i < passes; ++i) AddSteps(call, rnn, sizes[0], Product(Part(sizes, 1)));
  };
}

void DefineKind(Definitions& def, int gates, std::string_view layer, std::string_view functions,
                std::string_view cells) {
  using lowering::Cell;
  const Cell kind = gates == kLstmGates  ? Cell::kLstm
                    : gates == kGruGates ? Cell::kGru
                                         : Cell::kPlain;
  // Whether autocast reaches a whole layer depends on the library that runs it.
  const auto recurrent = [&](std::string_view names) {
    return def(names).Autocasts(Autocast::kUnknown, Autocast::kUnknown);
  };
  recurrent(layer)
      .WholeLayer("input, hx=None", "Any")
      .Shape([=](ShapeContext& call) {
        const std::vector<Value> results = Recur(call, OfLayer(gates)(call));
        return Value::Tuple({results[0], results.size() == 2
                                             ? results[1]
                                             : Value::Tuple({results[1], results[2]})});
      })
      .Work(RecurrentWork(OfLayer(gates)))
      .Decompose(lowering::RecurrentLayer(kind));
  recurrent(functions)
      .Random("train, dropout")  // torch tags them as random whatever the dropout.
      .Shape([=](ShapeContext& call) { return Value::Tuple(Recur(call, OfFunction(gates)(call))); })
      .Work(RecurrentWork(OfFunction(gates)))
      .Decompose(lowering::Recurrence(kind));

  const auto cell = [=](ShapeContext& call) {
    const Recurrence rnn = OfCell(gates)(call);
    const Shape input = call.Tensor();
    call.RequireEqual(input.size(-1), rnn.input, "the input ", input, " does not fit a cell of ",
                      rnn.input, " features");
    const Value state = input.With(Join(Part(input.sizes, 0, -1), {rnn.hidden}));
    return gates == kLstmGates ? Value::Tuple({state, state}) : state;
  };
  const auto cell_work = [=](WorkContext& call) {
    AddSteps(call, OfCell(gates)(call), 1, Product(Part(call.Tensor().sizes, 0, -1)));
  };
  def(Cat(layer, "Cell"))
      .WholeLayer("input, hx=None", "Any")
      .Autocasts(Autocast::kUnknown, Autocast::kLower)
      .Shape(cell)
      .Work(cell_work)
      .Decompose(lowering::CellLayer(kind));
  def(cells)
      .Autocasts(Autocast::kUnknown, Autocast::kLower)
      .Shape(cell)
      .Work(cell_work)
      .Decompose(lowering::CellStep(kind));
}

}  // namespace

void DefineRecurrent(Definitions& def) {
  DefineKind(def, kLstmGates, "LSTM", "lstm", "lstm_cell");
  DefineKind(def, kGruGates, "GRU", "gru", "gru_cell");
  DefineKind(def, 1, "RNN", "rnn_tanh rnn_relu", "rnn_tanh_cell rnn_relu_cell");

  def("mkldnn_rnn_layer")
      .Autocasts(Autocast::kLower, Autocast::kNone)
      .Shape([](ShapeContext& call) {
        return Value::Tuple({Recur(call, OfMkldnn(call))[0], call.Tensor(5).Fresh(),
                             call.Tensor(6).Fresh(), Value()});
      })
      .Work(RecurrentWork(OfMkldnn));
  // The gradients of the inputs and of the weights each take a pass.
  def("mkldnn_rnn_layer_backward")
      .Shape([](ShapeContext& call) {
        const auto like = [&](size_t i) -> Value {
          return call.Tensor().With(call.Tensor(i).sizes);
        };
        const Value bias = call.Tensor().With({kLstmGates * call.Size("hidden_size")});
        return Value::Tuple({like(0), like(1), like(2), bias, bias, like(5), like(6)});
      })
      .Work(RecurrentWork(OfMkldnn, 2));
  def("_cudnn_rnn")
      .Autocasts(Autocast::kNone, Autocast::kUnknown)
      .Shape([](ShapeContext& call) {
        std::vector<Value> results = Recur(call, OfCudnn(call));
        results.resize(5);
        return Value::Tuple(std::move(results));
      })
      .Work(RecurrentWork(OfCudnn));
}

}  // namespace fxir::internal::inference
