// Fills a file's tables of constants and metadata. Equal things get one entry, and entries are in
// order of first use, so the bytes depend on what a module holds and not on how it came to.

#ifndef FXIR_SERIALIZATION_INTERNAL_TABLE_WRITER_H_
#define FXIR_SERIALIZATION_INTERNAL_TABLE_WRITER_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir.pb.h"
#include "fxir/ir/internal/skeleton.h"
#include "fxir/ir/meta.h"
#include "fxir/ir/node.h"
#include "fxir/ir/target.h"
#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/portable_forms.h"

namespace fxir::internal {

// One table, without duplicates.
template <typename Message>
class MessageTable {
 public:
  explicit MessageTable(google::protobuf::RepeatedPtrField<Message>* entries) : entries_(entries) {}

  uint32_t Add(Message entry) {
    const auto [slot, is_new] = indices_.try_emplace(entry.SerializeAsString(), entries_->size());
    if (is_new) entries_->Add(std::move(entry));
    return slot->second;
  }

 private:
  google::protobuf::RepeatedPtrField<Message>* entries_;
  absl::flat_hash_map<std::string, uint32_t> indices_;
};

// Each Add returns an index, and throws if behaviour would be lost. What is added must outlive the
// writer.
class TableWriter {
 public:
  using AttributeList = google::protobuf::RepeatedPtrField<v1::Attribute>;

  explicit TableWriter(v1::File& file);

  // What the weights file will call the tensors that are added from now on.
  void set_owner(std::string_view name) { owner_ = name; }

  uint32_t AddConstant(const Arg& arg) { return AddPortable(portable_.Require(arg)); }
  uint32_t AddTarget(Target target);
  uint32_t AddArguments(const Skeleton& skeleton);

  void WriteContract(const Node& placeholder, v1::InputContract& out);

  // These two leave out what has no portable form. AddMeta gives nothing if nothing is left.
  std::optional<uint32_t> AddMeta(const Meta& meta);
  void WriteMeta(const Attributes& meta, AttributeList& out);

  // One for each entry that the table of storages is to have.
  std::span<const NamedTensor> storages() const { return storages_; }
  std::vector<std::string> DroppedKeys() const { return portable_.DroppedKeys(); }

 private:
  struct ContentsHash {
    size_t operator()(const auto& handle) const { return handle.Hash(); }
  };
  // Spare the work of writing a handle's message again, only to find that its table has it.
  template <typename Handle>
  using ByContents = absl::flat_hash_map<Handle, uint32_t, ContentsHash>;
  using ByAddress = absl::flat_hash_map<const void*, uint32_t>;

  uint32_t AddPortable(const Arg& arg);
  v1::Constant WriteConstant(const Arg& arg);
  void WriteContainer(const Arg& arg, v1::Constant::Container& out);
  uint32_t AddTensor(const Tensor& tensor);
  uint32_t AddStorageOf(const Tensor& tensor);
  uint32_t AddExpr(const Expr& expr);
  int64_t WriteExtent(const Expr& extent);
  void WriteTensorType(const TensorType& tensor, v1::TensorType& out);
  std::optional<uint32_t> AddValue(const Value& value, std::string_view key);
  uint32_t AddScope(const Scope& scope);
  uint32_t AddStackTrace(std::string_view text);

  v1::File& file_;
  PortableForms portable_;
  std::string owner_;
  std::vector<NamedTensor> storages_;

  MessageTable<v1::Expr> exprs_;
  MessageTable<v1::Constant> constants_;
  MessageTable<v1::Value> values_;
  MessageTable<v1::Scope> scopes_;
  MessageTable<v1::Meta> metas_;
  MessageTable<v1::Target> targets_;
  MessageTable<v1::Arguments> arguments_;
  absl::flat_hash_map<absl::string_view, uint32_t> stack_traces_;

  ByContents<Expr> known_exprs_;
  ByContents<Arg> known_constants_;
  ByContents<Value> known_values_;
  ByAddress known_storages_;
  ByAddress known_scopes_;
  ByAddress known_stack_traces_;
};

void WriteReference(const Reference& reference, v1::Reference& out);

inline void WriteAttribute(std::string_view name, uint32_t value, v1::Attribute& out) {
  out.set_name(name.data(), name.size());
  out.set_value(value);
}

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_TABLE_WRITER_H_
