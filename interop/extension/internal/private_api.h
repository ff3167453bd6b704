// The internal functions that the Python package's native module calls. The library exports only
// its public API, so they are reached through this one table, which may change in any release.

#ifndef FXIR_INTEROP_EXTENSION_INTERNAL_PRIVATE_API_H_
#define FXIR_INTEROP_EXTENSION_INTERNAL_PRIVATE_API_H_

#include <string>
#include <string_view>

#include "fxir/interop/extension/internal/build_check.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/fx_edits.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/node_holder.h"
#include "fxir/ir/internal/owned_handles.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/target_table.h"
#include "fxir/passes/analysis/internal/cost/work_rule.h"
#include "fxir/passes/analysis/internal/latency/calibration.h"
#include "fxir/passes/analysis/internal/shapes/example_contracts.h"
#include "fxir/passes/analysis/internal/shapes/fake_rule.h"
#include "fxir/passes/analysis/internal/shapes/opaque_calls.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/operators/internal/table/table.h"
#include "fxir/serialization/internal/text/host.h"
#include "fxir/serialization/internal/text/python_scope.h"
#include "fxir/serialization/internal/text/unicode_names.h"

namespace fxir {

// To offer a function, add a line. Only the library makes a table, so only it needs their
// addresses.
struct PrivateApi {
#define FXIR_OFFER(function) decltype(&internal::function) function = &internal::function
  FXIR_OFFER(AcceptRecords);
  FXIR_OFFER(AdoptNamed);
  FXIR_OFFER(AppendNode);
  FXIR_OFFER(BaseText);
  FXIR_OFFER(Calibrate);
  FXIR_OFFER(ChangeOp);
  FXIR_OFFER(CheckBuildTag);
  FXIR_OFFER(ContractsFromChecks);
  FXIR_OFFER(ContractsFromExamples);
  FXIR_OFFER(ContractsFromExportedValues);
  FXIR_OFFER(DefaultName);
  FXIR_OFFER(ForEachOwnedHandle);
  FXIR_OFFER(InheritInputs);
  FXIR_OFFER(InputKindsFromNames);
  FXIR_OFFER(InternSkeleton);
  FXIR_OFFER(IsNameTaken);
  FXIR_OFFER(MakePermanent);
  FXIR_OFFER(NameOf);
  FXIR_OFFER(NeighbourOf);
  FXIR_OFFER(OperatorSpelledBy);
  FXIR_OFFER(ParseName);
  FXIR_OFFER(PlaceholdersWithOwnContract);
  FXIR_OFFER(ReplaceInputWithArg);
  FXIR_OFFER(ReplaceUsesWithArg);
  FXIR_OFFER(ReserveName);
  FXIR_OFFER(SetInterruptHandler);
  FXIR_OFFER(SetNameCounter);
  FXIR_OFFER(SetNodeHolder);
  FXIR_OFFER(SetRecord);
  FXIR_OFFER(ShareMeta);
  FXIR_OFFER(SharedMetaOf);
  FXIR_OFFER(SkeletonOf);
  FXIR_OFFER(SwapGraphs);
  FXIR_OFFER(TakeName);
  FXIR_OFFER(UpdateValues);
#undef FXIR_OFFER
  bool (*IsPlainName)(std::string_view) = &internal::text::IsPlainName;
  bool (*IsUnicodeName)(std::string_view) = &internal::text::IsUnicodeName;
  bool (*HasPrice)(const Node*) = &internal::inference::HasPrice;
  void (*RecordCalls)(Node*, const Arg&) = &internal::inference::RecordCalls;
  void (*SetFakeRule)(internal::inference::FakeRule) = &internal::inference::SetFakeRule;
  std::string (*GraphToString)(const Graph&,
                               const internal::text::Host*) = &internal::text::ToString;
  std::string (*NodeToString)(const Node&, const internal::text::Host*) = &internal::text::ToString;
};

// `Private().NameOf(node)`
const PrivateApi& Private();

}  // namespace fxir

#endif  // FXIR_INTEROP_EXTENSION_INTERNAL_PRIVATE_API_H_
