// Decodes a node's target, arguments and metadata, and shares what repeats among nodes.

#include "fxir/interop/python/native/exporter.h"

#include <string>
#include <utility>

#include "fxir/interop/extension/internal/private_api.h"
#include "fxir/interop/python/native/meta.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::python {
namespace {

using internal::Cat;

// `work()`, with the node's name on any error.
template <typename Work>
auto AtNode(const Node* node, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), Cat("'", node->name(), "': ", error.what()), node->name());
  } catch (nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    Hook("raise_at_node")(error.value(), node->name());
    throw;
  }
}

}  // namespace

Exporter::Exporter(nb::object builder, const FxEditor& editor, nb::list existing)
    : builder_(std::move(builder)),
      editor_(editor),
      existing_(std::move(existing)),
      decoder_([this] { return nb::handle(builder_); },
               [this](Node* node) { return nb::borrow(FxNode(node)); }) {}

nb::handle Exporter::FxNode(const Node* node) {
  if (node->id() < existing_.size()) return PyList_GET_ITEM(existing_.ptr(), node->id());
  const size_t index = node->id() - existing_.size();
  if (index >= made_.size()) made_.resize(node->graph().id_bound() - existing_.size());
  if (!made_[index]) made_[index] = editor_.NewNode(Label(node));
  return made_[index];
}

FxLabel Exporter::Label(const Node* node) {
  return AtNode(node, [&] {
    return FxLabel{ToStr(node->name()), Shared(OpName(node->op())), TargetOf(node)};
  });
}

FxArguments Exporter::Arguments(const Node* node) {
  return AtNode(node, [&] {
    return FxArguments{decoder_.Decode(node->args()),
                       node->kwargs().empty() ? nb::object() : decoder_.Kwargs(node)};
  });
}

FxMetadata Exporter::Metadata(const Node* node) {
  return AtNode(node, [&] {
    const auto kept = Private().SharedMetaOf(node);  // Python code below may set it anew.
    const Meta& meta = node->meta();
    return FxMetadata{decoder_.Decode(meta.type), Entries(meta, node),
                      Entry(meta, kNodeAttributes, node)};
  });
}

nb::object Exporter::TargetOf(const Node* node) {
  if (node->op() != Op::kCallFunction) return ToStr(node->target());
  nb::object& callable = callables_[node->target().id()];
  if (!callable.is_valid()) {
    callable = decoder_.Callable(node->target());
    if (PyCallable_Check(callable.ptr()) == 0) {
      throw Error(ErrorCode::kMalformed, Cat(node->target(), " is not callable"));
    }
  }
  return callable;
}

nb::object Exporter::Shared(std::string_view text) {
  const auto known = texts_.find(internal::Piece(text));
  if (known != texts_.end()) return known->second;
  const nb::object made = ToStr(text);
  return texts_[internal::Piece(View(made))] = made;
}

nb::object Exporter::Entry(const Meta& meta, std::string_view key, const Node* node) {
  try {
    const bool is_value = meta.value.is_known() &&
                          key == (meta.value_key == ValueKey::kVal ? "val" : "example_value");
    if (is_value) return values_.Of(node);
    if (key == "stack_trace" && !meta.stack_trace.empty()) return Shared(meta.stack_trace.view());
    return GetMeta(meta, key, decoder_);
  } catch (const Error& error) {
    builder_.attr("drop_metadata")(key, error.what());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    builder_.attr("drop_metadata")(key, nb::str(error.value()));
  }
  return {};
}

nb::dict Exporter::Entries(const Meta& meta, const Node* node) {
  nb::dict entries;
  for (const std::string& key : MetaKeys(meta)) {
    const nb::object value = Entry(meta, key, node);
    if (!value.is_valid()) continue;
    if (key == kOtherKeys && nb::isinstance<nb::dict>(value)) {
      entries.update(value);
    } else {
      entries[Shared(key)] = value;
    }
  }
  return entries;
}

}  // namespace fxir::python
