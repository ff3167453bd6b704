// Both finders go through the whole text. What only looks like a graph, such as a model's own
// `forward` or a node that an error message quotes, counts only if there is nothing better.

#include "fxir/serialization/internal/text/candidates.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/source/finder.h"
#include "fxir/serialization/internal/source/source_reader.h"
#include "fxir/serialization/internal/text/lines.h"
#include "fxir/serialization/internal/text/module_reader.h"
#include "fxir/serialization/internal/text/statements.h"
#include "fxir/serialization/print.h"

namespace fxir::internal::text {
namespace {

constexpr size_t npos = std::string_view::npos;

// How sure it is that some lines are a graph.
enum class Evidence : uint8_t {
  kNoNodes,      // Prose may mention `graph():`.
  kHandWritten,  // A `forward` with none of FX's marks.
  kOneLine,      // As error messages quote.
  kCertain,
};

struct Candidate {
  std::string_view start;
  Evidence evidence;
  const Listing* listing = nullptr;
  const SourceText* source = nullptr;
  size_t line = 0;
  std::string title{};  // "[rank1] Forward graph 0"

  std::shared_ptr<GraphModule> Read(Warnings& warnings) const {
    return listing != nullptr ? ReadListing(*listing, warnings) : ReadSource(*source, warnings);
  }
};

Evidence EvidenceOf(const Listing& listing) {
  if (listing.has_header && listing.error) return Evidence::kCertain;
  if (std::ranges::all_of(listing.statements, &Statement::is_definition)) return Evidence::kNoNodes;
  const bool is_one_line = !listing.has_header && listing.statements.size() == 1;
  return is_one_line ? Evidence::kOneLine : Evidence::kCertain;
}

Evidence EvidenceOf(const SourceText& source) {
  const FunctionText& root = source.functions[0];
  if (!source.is_generated) return Evidence::kHandWritten;
  return root.header.empty() && root.body.size() == 1 ? Evidence::kOneLine : Evidence::kCertain;
}

// The banner just above the graph, or else a heading such as `After fusion:`.
std::string_view TitleOf(std::string_view text, std::string_view start) {
  constexpr size_t kLongestTitle = 200;
  if (start.ends_with(kKernelHeader)) return start.substr(0, start.size() - 1);
  std::string_view above = text.substr(0, static_cast<size_t>(start.data() - text.data()));
  above = Trim(above.substr(0, above.rfind('\n') + 1));
  std::string_view heading;
  for (int i = 0; i < 2 && !above.empty(); ++i) {
    const size_t line_start = above.rfind('\n') + 1;
    const std::string_view line = Trim(above.substr(line_start));
    if (line.size() > kLongestTitle) break;
    if (!BannerOf(line).empty()) return BannerOf(line);
    if (line.ends_with(':')) {
      heading = line.substr(0, line.size() - 1);
    } else if (!line.starts_with("```")) {
      break;
    }
    above = Trim(above.substr(0, line_start));
  }
  return heading;
}

// In lower case, with a space on both sides of each word.
std::string WordsOf(std::string_view text) {
  std::string words = " ";
  for (const char c : Cat(text, " ")) {
    if (absl::ascii_isalnum(c) || (c & 0x80) != 0) {
      words += absl::ascii_tolower(c);
    } else if (words.back() != ' ') {
      words += ' ';
    }
  }
  return words;
}

// What else people paste in the belief that fxir reads it.
std::string_view ExplainNoGraph(std::string_view text) {
  if (text.find(":\\n", text.find("def forward(")) != npos) {
    return "this is the `repr` of a string that holds source; print the string instead";
  }
  if (text.find("opcode") != npos && text.find("placeholder") != npos) {
    return "this is FX's table; fxir reads what `print(gm.graph)` or `print(gm)` gives";
  }
  if (text.find("graph(%") != npos) {
    return "this is a TorchScript graph; pass the module itself to fxir.from_torchscript";
  }
  return "found no graph; expected `def forward(self, ...):`, or `graph():` and lines such as "
         "`%x = placeholder[target=x]`";
}

class Chooser {
 public:
  Chooser(Paste& paste, const ParseOptions& options)
      : options_(options),
        listings_(FindListings(paste.text())),
        sources_(FindSources(paste.text())),
        text_(paste.text()) {
    for (const Listing& each : listings_) {
      candidates_.push_back({.start = each.start, .evidence = EvidenceOf(each), .listing = &each});
    }
    for (const SourceText& each : sources_) {
      candidates_.push_back({.start = each.start, .evidence = EvidenceOf(each), .source = &each});
    }
    Evidence best = Evidence::kNoNodes;
    for (Candidate& each : candidates_) {
      const std::string_view title = TitleOf(text_, each.start);
      const std::string_view process = paste.ProcessOf(each.start.data());
      each.title = Cat(process, process.empty() || title.empty() ? "" : " ", title);
      each.line = paste.PlaceOf(each.start.data()).line + options.first_line;
      best = std::max(best, each.evidence);
    }
    std::erase_if(candidates_, [best](const Candidate& each) { return each.evidence < best; });
    std::ranges::sort(candidates_, {}, &Candidate::line);
  }

  std::shared_ptr<GraphModule> Read(Warnings& warnings) const {
    if (candidates_.empty()) Fail({}, std::string(ExplainNoGraph(text_)));
    if (!options_.banner.empty()) return ByBanner().Read(warnings);
    if (options_.index.value_or(0) >= candidates_.size()) {
      Fail({},
           Cat("there is no graph ", *options_.index, ": the last has the index ",
               candidates_.size() - 1),
           ErrorCode::kNotFound);
    }
    if (options_.index || candidates_.size() == 1) {
      return candidates_[options_.index.value_or(0)].Read(warnings);
    }
    if (std::shared_ptr<GraphModule> module = ReadOneGraphInTwoForms(warnings)) return module;
    Fail(candidates_[1].start,
         Cat("a second graph starts here, of ", candidates_.size(),
             " in all; keep one, or choose it by its index from 0 or its banner (`index`, or "
             "`--graph` on the command line):",
             List(Matching(" "))));
  }

 private:
  std::vector<size_t> Matching(std::string_view words) const {
    std::vector<size_t> indices;
    for (size_t i = 0; i < candidates_.size(); ++i) {
      if (WordsOf(candidates_[i].title).find(words) != npos) indices.push_back(i);
    }
    return indices;
  }

  std::string List(const std::vector<size_t>& indices) const {
    constexpr size_t kMostListed = 40;
    std::string list;
    for (size_t i = 0; i < std::min(indices.size(), kMostListed); ++i) {
      const Candidate& each = candidates_[indices[i]];
      Append(list, "\n  ", indices[i], ": line ", each.line, each.title.empty() ? "" : ", ",
             each.title);
    }
    if (indices.size() > kMostListed)
      Append(list, "\n  and ", indices.size() - kMostListed, " more");
    return list;
  }

  const Candidate& ByBanner() const {
    const std::string words = WordsOf(options_.banner);
    const std::vector<size_t> found = Matching(words);
    if (found.size() == 1) return candidates_[found[0]];
    const auto is_exact = [&](size_t i) { return WordsOf(candidates_[i].title) == words; };
    if (std::ranges::count_if(found, is_exact) == 1) {
      return candidates_[*std::ranges::find_if(found, is_exact)];
    }
    if (found.empty()) {
      Fail({},
           Cat("no graph has the banner '", options_.banner, "'; there are:", List(Matching(" "))),
           ErrorCode::kNotFound);
    }
    Fail(candidates_[found[1]].start,
         Cat(found.size(), " graphs have the banner '", options_.banner,
             "'; give more of it, or an index:", List(found)));
  }

  // `print(gm.graph)` and `print(gm.code)` together. Source has more, so that is the one to read.
  std::shared_ptr<GraphModule> ReadOneGraphInTwoForms(Warnings& warnings) const {
    if (candidates_.size() != 2) return nullptr;
    const bool is_source_first = candidates_[0].source != nullptr;
    const Candidate& source = candidates_[is_source_first ? 0 : 1];
    const Candidate& listing = candidates_[is_source_first ? 1 : 0];
    if (source.source == nullptr || listing.listing == nullptr) return nullptr;
    try {
      Warnings ignored;
      const std::shared_ptr<GraphModule> printed = listing.Read(ignored);
      std::shared_ptr<GraphModule> module = source.Read(warnings);
      const auto calls = [](const GraphModule& each) {
        std::vector<std::string> lines;
        for (const Node* node : each.graph().nodes()) {
          if (node->op() == Op::kPlaceholder) continue;
          std::string line = ToString(*node);
          line.erase(0,
                     line.find(" = ") == npos ? 0 : line.find(" = "));  // Types differ in spelling.
          std::ranges::replace(line, '.', '_');  // Source does that to some functions.
          lines.push_back(std::move(line));
        }
        return lines;
      };
      return printed->is_bare() && calls(*printed) == calls(*module) ? module : nullptr;
    } catch (const SyntaxError&) {
      return nullptr;
    }
  }

  const ParseOptions& options_;
  const std::vector<Listing> listings_;
  const std::vector<SourceText> sources_;
  const std::string_view text_;
  std::vector<Candidate> candidates_;
};

}  // namespace

std::shared_ptr<GraphModule> ReadChosenGraph(Paste& paste, const ParseOptions& options,
                                             Warnings& warnings) {
  return Chooser(paste, options).Read(warnings);
}

}  // namespace fxir::internal::text
