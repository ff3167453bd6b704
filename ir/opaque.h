// An object of the host language that rides along in memory, so that a round trip loses nothing.

#ifndef FXIR_IR_OPAQUE_H_
#define FXIR_IR_OPAQUE_H_

#include <memory>
#include <string>

namespace fxir {

class Arg;

class Opaque {
 public:
  virtual ~Opaque() = default;

  // Equal for two handles of one object.
  virtual const void* identity() const = 0;

  // What the host prints for the object.
  virtual std::string Describe() const = 0;

  // The object's present state as plain data, free of opaque handles. Writers call this.
  // Throws kUnsupported, with the cause and the way out, if there is no such form.
  virtual Arg Portable() const = 0;
};

using OpaquePtr = std::shared_ptr<const Opaque>;

// The host object that a piece of IR was translated from, if any. Translating back returns it.
// It is never compared or saved, and whoever derives a changed copy must leave it out.
using Origin = OpaquePtr;

}  // namespace fxir

#endif  // FXIR_IR_OPAQUE_H_
