// Turns a file's tables of constants and metadata into the IR's handles, each entry once.

#ifndef FXIR_SERIALIZATION_INTERNAL_TABLE_READER_H_
#define FXIR_SERIALIZATION_INTERNAL_TABLE_READER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "fxir.pb.h"
#include "fxir/ir/contract.h"
#include "fxir/ir/meta.h"
#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/wire.h"

namespace fxir::internal {

// A node's arguments, with holes for its inputs.
struct Arguments {
  std::vector<Arg> args;
  std::vector<Kwarg> kwargs;
};

struct NamedTarget {
  std::string name;
  TargetDetails details;
};

class TableReader {
 public:
  // Reads every entry. An error names the table and the index.
  TableReader(const v1::File& tables, const OpenWeights& open);

  // Each throws if there is no such entry.
  const NamedTarget& target(uint32_t index) const { return At(targets_, index, "targets"); }
  const Arguments& arguments(uint32_t index) const { return At(arguments_, index, "arguments"); }
  const std::shared_ptr<const Meta>& meta(uint32_t index) const {
    return At(metas_, index, "metas");
  }
  // Also throws if the constant holds an `input`.
  const Arg& constant(uint32_t index) const;

  InputContract ReadContract(const v1::InputContract& message) const;

  // Throws if a name is given twice.
  Attributes ReadAttributes(const google::protobuf::RepeatedPtrField<v1::Attribute>& list) const;

 private:
  void ReadTensors(const v1::File& tables, const OpenWeights& open);
  Tensor ReadTensor(const v1::Tensor& tensor) const;
  Expr ReadExpr(const v1::Expr& expr) const;
  Arg ReadConstant(const v1::Constant& constant) const;
  Arg ReadContainer(const v1::Constant& constant) const;
  Expr ReadExtent(int64_t extent) const;
  TensorType ReadTensorType(const v1::TensorType& type) const;
  Value ReadValue(const v1::Value& value) const;
  std::shared_ptr<const Meta> ReadMeta(const v1::Meta& message) const;
  NamedTarget ReadTarget(const v1::Target& target) const;
  Arguments ReadArguments(const v1::Arguments& message) const;

  std::vector<std::shared_ptr<const Storage>> storages_;
  std::vector<Tensor> tensors_;
  std::vector<Expr> exprs_;
  std::vector<Arg> constants_;
  std::vector<Value> values_;
  std::vector<Scope> scopes_;
  std::vector<SharedText> stack_traces_;
  std::vector<std::shared_ptr<const Meta>> metas_;
  std::vector<NamedTarget> targets_;
  std::vector<Arguments> arguments_;
};

Reference ReadReference(const v1::Reference& reference);

// Runs `read` on an entry that has its required fields and no unknown one. Whatever is wrong is
// reported as being wrong with `table[index]`.
template <typename Message, typename Read>
auto ReadEntry(std::string_view table, size_t index, const Message& entry, const Read& read) {
  try {
    if (!Known(entry).IsInitialized()) ThrowMalformed("a required field is missing");
    return read(entry);
  } catch (const Error& error) {
    throw Error(error.code(), Cat(table, "[", index, "]: ", error.what()), error.node());
  }
}

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_TABLE_READER_H_
