// The two back ends. An operator checks its arguments, describes its work in a plain struct, and
// hands that to a schedule overloaded on `Cpu&` and `Cuda&`:
//
//     on_backend(context, [&](auto& backend) { schedule(backend, problem); });
//
// A back end lives for one call, and owns the scratch memory taken during it.
#pragma once

#include <cstddef>
#include <vector>

#include "backlit/array.h"
#include "backlit/build_info.h"
#include "backlit/context.h"
#include "core/host_blocks.h"
#include "core/portable.h"

namespace backlit {

class Backend {
 public:
  explicit Backend(const Context& context) : context_(context) {}
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  [[nodiscard]] const Context& context() const { return context_; }

  /// Uninitialised memory for `count` objects, valid until the call's work is done.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate(static_cast<std::size_t>(count > 0 ? count : 1) * sizeof(T)));
  }

  template <class T>
  T* zeroed_scratch(int64_t count) {
    T* memory = scratch<T>(count);
    fill_bytes(memory, 0, static_cast<std::size_t>(count) * sizeof(T));
    return memory;
  }

  /// Fills and copies with no other work between them may run together, and must not overlap.
  virtual void fill_bytes(void* to, uint8_t byte, std::size_t bytes) = 0;
  virtual void copy_bytes(void* to, const void* from, std::size_t bytes) = 0;

 private:
  virtual void* allocate(std::size_t bytes) = 0;

  const Context& context_;
};

class Cpu final : public Backend {
 public:
  explicit Cpu(const Context& context);
  ~Cpu() override;

  [[nodiscard]] int threads() const { return threads_; }

  void fill_bytes(void* to, uint8_t byte, std::size_t bytes) override;
  void copy_bytes(void* to, const void* from, std::size_t bytes) override;

 private:
  void* allocate(std::size_t bytes) override;

  int threads_;
  std::vector<HostBlock> owned_;
};

/// Makes the context's device the current one for as long as it lives.
class Cuda final : public Backend {
 public:
  /// Bytes to copy, or to set to `byte` if there is nowhere to copy them `from`.
  struct Fill {
    void* to;
    const void* from;
    std::size_t bytes;
    uint8_t byte;
  };

  explicit Cuda(const Context& context);
  ~Cuda() override;

  [[nodiscard]] int multiprocessors() const;
  /// What a block can have, if it has a multiprocessor to itself.
  [[nodiscard]] std::size_t most_shared_bytes() const;

  void fill_bytes(void* to, uint8_t byte, std::size_t bytes) override;
  void copy_bytes(void* to, const void* from, std::size_t bytes) override;

  /// A small fill takes less time than its launch, so it waits for others to share one with. This
  /// starts those that wait, and must come before any other work.
  void start_fills() const;

 private:
  void* allocate(std::size_t bytes) override;
  bool put_off(const Fill& fill);

  int previous_device_ = 0;
  std::vector<void*> owned_;
  mutable std::vector<Fill> waiting_;
};

template <class Body>
void on_backend(const Context& context, Body&& body) {
  if (context.dry_run) return;
  if (context.device == Device::Cpu) {
    Cpu cpu(context);
    return body(cpu);
  }
#if BACKLIT_WITH_CUDA
  Cuda cuda(context);
  body(cuda);
  cuda.start_fills();
#else
  throw Error(why_no_cuda());
#endif
}

/// Calls `body.template operator()<Real>()` with float or double, as `dtype` says.
template <class Body>
void with_real(Dtype dtype, Body&& body) {
  if (dtype == Dtype::Float64) body.template operator()<double>();
  else body.template operator()<float>();
}

}  // namespace backlit
