// The part of PrivateApi (see private_api.h) that is about exported programs.

#ifndef FXIR_INTEROP_EXTENSION_INTERNAL_PROGRAM_API_H_
#define FXIR_INTEROP_EXTENSION_INTERNAL_PROGRAM_API_H_

#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/interop/pt2/internal/in_place.h"
#include "fxir/interop/pt2/internal/input_paths.h"
#include "fxir/interop/pt2/internal/program.h"
#include "fxir/ir/internal/records.h"
#include "fxir/passes/transforms/internal/devices.h"

namespace fxir {

struct ProgramApi {
#define FXIR_OFFER(function) decltype(&internal::pt2::function) function = &internal::pt2::function
  FXIR_OFFER(ArgumentOf);
  FXIR_OFFER(InputPaths);
  FXIR_OFFER(MakeLike);
  FXIR_OFFER(ParseGuard);
  FXIR_OFFER(PrintGuard);
  FXIR_OFFER(StripToGraph);
  FXIR_OFFER(ToModule);
  FXIR_OFFER(ToProgram);
#undef FXIR_OFFER
  decltype(&internal::MoveToDevice) MoveToDevice = &internal::MoveToDevice;
  decltype(&internal::WithValue) WithValue = &internal::WithValue;
};

const ProgramApi& Programs();

}  // namespace fxir

#endif  // FXIR_INTEROP_EXTENSION_INTERNAL_PROGRAM_API_H_
