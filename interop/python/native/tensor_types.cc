// Reads a tensor's fields into a short key, and makes a value only for a key that is new.

#include "fxir/interop/python/native/tensor_types.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/field.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"

namespace fxir::python {
namespace {

// What is read of torch, its private names included.
struct Torch {
  nb::handle fake_type = Hook("FakeTensor").release();
  nb::handle strided = Hook("STRIDED").release();
  Field shape{fake_type, Key("shape")}, stride{fake_type, Key("stride")};
  Field offset{fake_type, Key("storage_offset")}, dtype{fake_type, Key("dtype")};
  Field requires_grad{fake_type, Key("requires_grad")};
  Key device{"device"}, layout{"layout"};
  Key fake_device{Hook("FAKE_DEVICE")};
  Key sym_node{Hook("SYM_NODE")};
  Key sym_expr{Hook("SYM_EXPR")};
  Key sym_env{Hook("SYM_ENV")};
};

const Torch& TheTorch() {
  static const Torch* torch = nullptr;  // No static initializer, for the reason given in Hook.
  if (torch == nullptr) torch = new Torch;
  return *torch;
}

}  // namespace

Value TensorTypeReader::Read(nb::handle tensor) {
  try {
    return ReadOrThrow(tensor);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return {};  // Nested tensors and compressed layouts have no sizes or no strides, and raise.
  } catch (const Error&) {
    return {};
  }
}

Value TensorTypeReader::ReadOrThrow(nb::handle tensor) {
  const Torch& torch = TheTorch();
  words_.clear();
  AddWords(torch.shape.Of(tensor));
  const size_t rank = words_.size();
  AddWords(torch.stride.CallOn(tensor));
  if (words_.size() != 2 * rank) return {};

  // `layout` is slow, and the strides of any other layout end in 0.
  const bool is_fake = tensor.type().is(torch.fake_type);
  const bool is_surely_strided = is_fake && rank > 1 && words_.back() != 0;
  if (!is_surely_strided && !torch.layout.Of(tensor).is(torch.strided)) return {};

  const nb::object dtype = torch.dtype.Of(tensor);  // torch never frees one.
  const size_t device = IndexOfDevice((is_fake ? torch.fake_device : torch.device).Of(tensor));
  const bool requires_grad = torch.requires_grad.Of(tensor).ptr() == Py_True;
  words_.insert(words_.end(),
                {WordOf(torch.offset.CallOn(tensor)), std::bit_cast<intptr_t>(dtype.ptr()),
                 static_cast<Word>(device), requires_grad ? 1 : 0});
  if (const auto known = values_.find(words_); known != values_.end()) return known->second;
  const Value value = TensorType{.dtype = ToDType(View(Hook("bare_name")(dtype))),
                                 .sizes = ExprsAt(0, rank),
                                 .strides = ExprsAt(rank, rank),
                                 .offset = ExprsAt(2 * rank, 1)[0],
                                 .device = std::string(View(nb::str(devices_[device]))),
                                 .requires_grad = requires_grad};
  return values_[words_] = value;
}

void TensorTypeReader::AddWords(nb::handle numbers) {
  for (const nb::handle number : nb::cast<nb::tuple>(numbers)) words_.push_back(WordOf(number));
}

TensorTypeReader::Word TensorTypeReader::WordOf(nb::handle number) {
  if (PyLong_CheckExact(number.ptr())) {
    const auto value = nb::cast<int64_t>(number);
    return value >= 0 ? value : Keep(value);
  }
  const Torch& torch = TheTorch();
  const nb::object node = torch.sym_node.Of(number);
  const nb::object expr = torch.sym_expr.Of(node);
  const nb::object env = torch.sym_env.Of(node);
  const std::pair key(expr.ptr(), env.ptr());
  if (const auto known = symbolic_.find(key); known != symbolic_.end()) return known->second;
  const Word word = Keep(nb::cast<Arg>(Hook("encode_number")(number)).as_symbolic().expr);
  held_.insert(held_.end(), {expr, env});
  return symbolic_[key] = word;
}

TensorTypeReader::Word TensorTypeReader::Keep(Expr expr) {
  exprs_.push_back(std::move(expr));
  return ~static_cast<Word>(exprs_.size() - 1);
}

std::vector<Expr> TensorTypeReader::ExprsAt(size_t first, size_t count) const {
  std::vector<Expr> exprs;
  for (size_t i = first; i < first + count; ++i) {
    exprs.push_back(words_[i] >= 0 ? Expr(words_[i]) : exprs_[~words_[i]]);
  }
  return exprs;
}

size_t TensorTypeReader::IndexOfDevice(nb::object device) {
  const auto is_same = [&](const nb::object& other) { return other.equal(device); };
  const auto index =
      static_cast<size_t>(std::ranges::find_if(devices_, is_same) - devices_.begin());
  if (index == devices_.size()) devices_.push_back(std::move(device));
  return index;
}

}  // namespace fxir::python
