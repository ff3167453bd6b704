// The prefixes that loggers and launchers put before each line:
//
//   [rank1]:V1225 06:01:02.123000 4242 torch/_dynamo/output_graph.py:1667] [0/0] [__graph_code]
//   (Worker pid=77) INFO 03-02 10:15:00 [run.py:40]
//   2024-03-02 10:15:00,123 - trainer - DEBUG -

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_LOG_PREFIX_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_LOG_PREFIX_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace fxir::internal::text {

struct LogPrefix {
  size_t length = 0;  // With the space that ends it. 0 if the line has none.
  // The fields that certainly tell processes apart: `[rank1]`, `(Worker pid=77)`.
  std::string rank{};
  // A bare number in the place where a process's id or Slurm's task number goes.
  std::string_view number{};
  // The letters of all other fields, which are the same for each line of a message.
  std::string logger{};
};

// A prefix is a run of fields that a line of a graph cannot start with. Among them must be a time,
// a level, a source position or a process.
LogPrefix FindLogPrefix(std::string_view line);

// The length of the start of `line` that is `example` but for numbers and the width of its spaces.
std::optional<size_t> MatchPrefix(std::string_view example, std::string_view line);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_LOG_PREFIX_H_
