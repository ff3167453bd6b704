// Reading a graph's statements into nodes.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_GRAPH_READER_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_GRAPH_READER_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/graph.h"
#include "fxir/serialization/internal/source/annotations.h"
#include "fxir/serialization/internal/text/piece_reader.h"
#include "fxir/serialization/internal/text/statements.h"

namespace fxir::internal::text {

// One reader serves all the graphs of a listing, so that they share their scopes and traces.
class GraphReader {
 public:
  GraphReader(Names& names, const Listing& listing, Warnings& warnings)
      : names_(names), listing_(listing), warnings_(warnings), annotations_(warnings) {}

  // Reads the options of `&name = function {module=..., schema=...}`.
  void DeclareFunction(const std::string& name, std::string_view rest);

  // Appends a node for each statement, all of them kNode or kReturn. Throws SyntaxError.
  void Read(std::span<const Statement> statements, Graph& graph);

  // Once the table is read: gives each placeholder whose line states no contract the one that
  // follows from the module's input checks.
  void AddImpliedContracts(GraphModule& gm) const;
  // The same for the kinds of input that their names imply.
  void AddImpliedSpecs(GraphModule& root) const;

 private:
  struct ParsedNode;

  ParsedNode ReadNode(std::string_view text);
  ParsedNode ReadReturn(std::string_view text);
  ParsedNode ReadKernelResults(std::string_view text);
  void ReadArguments(std::string_view& rest, PieceReader& reader, ParsedNode& parsed);
  bool ReadPrintedArguments(std::string_view rest, ParsedNode& parsed);
  void ReadOptions(Options& options, PieceReader& reader, ParsedNode& parsed);
  Scope ReadScope(std::string_view text, PieceReader& reader);
  SharedText ReadTrace(std::string_view text, PieceReader& reader);
  void Append(ParsedNode parsed, Graph& graph);

  Names& names_;
  const Listing& listing_;
  Warnings& warnings_;
  AnnotationReader annotations_;
  absl::flat_hash_set<const Node*> stated_contracts_;
  absl::flat_hash_set<const Node*> stated_specs_;
  absl::flat_hash_map<std::string, TargetDetails> functions_;
  absl::flat_hash_map<std::string_view, Scope> scopes_;
  absl::flat_hash_map<std::string_view, SharedText> traces_;
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_GRAPH_READER_H_
