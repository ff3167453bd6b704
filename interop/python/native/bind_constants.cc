// The IR's constants, as the package's Python half makes and reads them. None of this is public.

#include <nanobind/stl/variant.h>

#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/module.h"
#include "fxir/serialization/file.h"

namespace fxir::python {
namespace {

using namespace nb::literals;
using Name = std::pair<std::string, std::string>;  // Module and path.

Reference ToReference(const Name& name) { return {name.first, name.second}; }

nb::object OrNone(nb::handle object) { return object ? nb::borrow(object) : nb::none(); }

void BindTensor(nb::module_& m) {
  const auto field = [](auto member) {
    return [member](const Tensor& tensor) { return tensor.layout().*member; };
  };
  nb::class_<Tensor>(m, "Tensor")
      .def_prop_ro("key", [](const Tensor& t) { return reinterpret_cast<uintptr_t>(t.identity()); })
      .def_prop_ro("dtype", [](const Tensor& t) { return DTypeName(t.dtype()); })
      .def_prop_ro("sizes", field(&Tensor::Layout::sizes))
      .def_prop_ro("strides", field(&Tensor::Layout::strides))
      .def_prop_ro("offset", field(&Tensor::Layout::offset))
      .def_prop_ro("device", field(&Tensor::Layout::device))
      .def_prop_ro("requires_grad", field(&Tensor::Layout::requires_grad))
      .def_prop_ro("origin", [](const Tensor& t) { return OrNone(Held(t.origin())); })
      .def_prop_ro("storage_key",
                   [](const Tensor& t) { return reinterpret_cast<uintptr_t>(t.storage().get()); })
      .def_prop_ro("storage_size", [](const Tensor& t) { return t.storage()->size(); })
      .def_prop_ro("storage_origin",
                   [](const Tensor& t) { return OrNone(HeldStorage(*t.storage())); })
      .def_prop_ro("has_data", &Tensor::has_data)
      .def("as_arg", [](const Tensor& t) { return Arg(t); })
      .def("refuse_missing_weights",
           [](const Tensor& t) {
             if (IsMissingWeights(*t.storage())) t.storage()->Read(0, {});
           })
      .def("read_storage", [](const Tensor& t, uintptr_t address) {
        t.storage()->Read(0, {std::bit_cast<std::byte*>(address), t.storage()->size()});
      });
}

Arg MakeTensor(nb::handle origin, std::string_view dtype, std::vector<int64_t> sizes,
               std::vector<int64_t> strides, int64_t offset, std::string device, bool requires_grad,
               nb::handle storage, uintptr_t storage_key, bool has_data) {
  return Tensor({ToDType(dtype), std::move(sizes), std::move(strides), offset, std::move(device),
                 requires_grad},
                ShareStorage(storage, storage_key, has_data), Hold(origin));
}

void BindArg(nb::module_& m) {
  nb::class_<Arg>(m, "Arg")
      .def(nb::init<>())
      .def_static("opaque", [](nb::handle object) { return Arg(Hold(object)); })
      .def_static(
          "opaque_metadata", [](nb::handle object) { return Arg(Hold(object, Role::kMetadata)); },
          "value"_a.none())
      .def_static("dtype", [](std::string_view name) { return Arg(ToDType(name)); })
      .def_static("device", &Arg::Device)
      .def_static("layout", &Arg::Layout)
      .def_static("memory_format", &Arg::MemoryFormat)
      .def_static("function", [](const Name& name) { return Arg::Function(ToReference(name)); })
      .def_static("cls", [](const Name& name) { return Arg::Class(ToReference(name)); })
      .def_static("enum_member",
                  [](const Name& name, std::string_view member) {
                    return Arg::Enum(ToReference(name), member);
                  })
      .def_static("size", [](const std::vector<Arg>& items) { return Arg::Size(items); })
      .def_static("named_tuple",
                  [](const Name& name, const std::vector<Arg>& items) {
                    return Arg::NamedTuple(ToReference(name), items);
                  })
      .def_static("instance",
                  [](const Name& name, const std::vector<Arg>& state) {
                    return Arg::Object(ToReference(name), state);
                  })
      .def_static(
          "symbolic",
          [](NumberType type, nb::handle tree) { return Arg(SymbolicNumber{type, ToExpr(tree)}); })
      .def_static("tensor", MakeTensor)
      .def_prop_ro("kind", [](const Arg& arg) { return KindName(arg.kind()); })
      .def_prop_ro("items", [](const Arg& arg) { return std::vector<Arg>(arg.begin(), arg.end()); })
      .def_prop_ro("reference", [](const Arg& arg) { return arg.reference().str(); })
      .def_prop_ro("tree", [](const Arg& arg) { return ToTree(arg.as_symbolic().expr); })
      .def("equals", [](const Arg& a, const Arg& b) { return a == b; })
      .def("as_tensor", &Arg::as_tensor, nb::rv_policy::copy)
      .def("decode", [](const Arg& arg, nb::handle builder) {
        return Decoder([builder] { return builder; }).Decode(arg);
      });
}

void RememberTensors(Encoder& encoder, const Module& root) {
  root.ForEachModule([&encoder](const std::string&, const Module& module) {
    for (const Attributes* table : {&module.parameters(), &module.buffers(), &module.settings()}) {
      for (const auto& [name, value] : *table) encoder.Remember(value);
    }
  });
}

}  // namespace

void BindConstants(nb::module_& m) {
  nb::enum_<NumberType>(m, "NumberType")
      .value("INT", NumberType::kInt)
      .value("FLOAT", NumberType::kFloat)
      .value("BOOL", NumberType::kBool);
  m.def("evaluate", [](nb::handle tree) { return ToExpr(tree).Evaluate(); });

  BindTensor(m);
  BindArg(m);
  nb::class_<Encoder>(m, "Encoder")
      .def(nb::init<>())
      .def(nb::init<nb::callable>(), "fallback"_a)
      .def("constant", &Encoder::Constant, "value"_a.none())
      .def("remember_tensors", RememberTensors);
}

}  // namespace fxir::python
