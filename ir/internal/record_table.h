// The stored form of what each recorded value rests on. records.h says what that is for.

#ifndef FXIR_IR_INTERNAL_RECORD_TABLE_H_
#define FXIR_IR_INTERNAL_RECORD_TABLE_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "fxir/ir/meta.h"

namespace fxir::internal {

enum class RecordState : uint8_t {
  kAccepted,     // The record, or the lack of one, is as it was given.
  kNew,          // The node has had no value yet.
  kProvisional,  // A pass worked it out from the operands alone, and a walk is to confirm it.
  kOutdated,     // An edit has made it doubtful.
};

// A node as it was when its value was recorded.
struct Basis {
  uint64_t call = 0;   // A hash of its opcode, function and constants. 0 if there is no basis.
  uint64_t named = 0;  // A hash of the layer, nested graph or weight that it names.
  uint32_t result = 0;
  uint32_t first_operand = 0;
  uint32_t num_operands = 0;
  RecordState state = RecordState::kNew;
  uint8_t old_duplicates = 0;  // A bit for each other key that still describes an earlier value.
};

// A call that bears on values which do not use its result. Either it takes only constants and
// returns no tensor, and so may switch a mode such as autocast, or it reshapes a tensor in place.
struct Switch {
  const Node* node;  // Null in a clone that it was not copied to.
  bool is_reshape = false;
  // The call itself, unless it is a reshape.
  std::string function{};
  Arg args{};
  std::vector<Kwarg> kwargs{};
};

// It stays empty in a module that has no values.
struct RecordTable {
  std::vector<Basis> bases;  // By node id; only as long as needed.
  // One for each value that a node has had. An entry without a record stands for "whatever that
  // node computes".
  std::vector<std::shared_ptr<const Meta>> results;
  std::vector<uint32_t> operands;  // Places in `results`.
  std::vector<Switch> switches;
  size_t moves = 0;  // How many the graph had seen when `switches` were noted.
};

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_RECORD_TABLE_H_
