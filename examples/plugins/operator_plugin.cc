// A plugin that adds an operator. Without it `mylib.swish` may do anything, so no pass removes or
// merges its calls, and nothing is known of their shape or cost.
//
//   fxir opt model.fxir --plugin build/operator_plugin.so --passes cse,dce -o out.fxir

#include <fxir/fxir.h>

FXIR_PLUGIN() {
  fxir::RegisterOperator(fxir::Operator("swish")
                             .Signature("(Tensor self, float beta=1.0) -> Tensor")
                             .Function("mylib.swish"));
}
