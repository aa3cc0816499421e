// A call's attributes say which entry point to run and what its operands are called, so nothing
// here knows of any one operator.
#include "xla.h"

#if defined(BACKLIT_WITH_XLA)

#include <xla/ffi/api/ffi.h>

#include <algorithm>
#include <string>

#include "call.h"

namespace backlit::bindings {
namespace {

namespace ffi = xla::ffi;

Dtype to_dtype(ffi::DataType type) {
  switch (type) {
    case ffi::DataType::PRED:
      return Dtype::Bool;
    case ffi::DataType::U8:
      return Dtype::UInt8;
    case ffi::DataType::S32:
      return Dtype::Int32;
    case ffi::DataType::S64:
      return Dtype::Int64;
    case ffi::DataType::F16:
      return Dtype::Float16;
    case ffi::DataType::BF16:
      return Dtype::BFloat16;
    case ffi::DataType::F32:
      return Dtype::Float32;
    case ffi::DataType::F64:
      return Dtype::Float64;
    default:
      throw ArgumentError("an array has a dtype that no operator takes");
  }
}

MutableArray to_array(const ffi::AnyBuffer& buffer) {
  Shape shape;
  for (const std::int64_t size : buffer.dimensions()) shape.append(size);
  return {buffer.untyped_data(), to_dtype(buffer.element_type()), shape};
}

/// `names` lists the inputs, the outputs and then the options, each followed by a space.
Call to_call(std::string_view entry_point, const ffi::RemainingArgs& inputs,
             const ffi::RemainingRets& outputs, std::string_view names,
             ffi::Span<const double> options) {
  const auto next_name = [&] {
    const std::string_view name = names.substr(0, names.find(' '));
    names = names.substr(name.size() + 1);
    return name;
  };
  Call call(entry_point);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    call.set(next_name(), to_array(*inputs.get<ffi::AnyBuffer>(i)));
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    call.set(next_name(), to_array(**outputs.get<ffi::AnyBuffer>(i)));
  }
  for (const double option : options) call.set(next_name(), option);
  return call;
}

ffi::Error run(Context context, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
               std::string_view entry_point, std::string_view names,
               ffi::Span<const double> options, bool deterministic) try {
  context.deterministic = deterministic;
  to_call(entry_point, inputs, outputs, names, options).run(context);
  return ffi::Error::Success();
} catch (const ArgumentError& error) {
  return {ffi::ErrorCode::kInvalidArgument, error.what()};
} catch (const std::bad_alloc&) {
  return {ffi::ErrorCode::kResourceExhausted,
          std::string(entry_point) + ": there is not enough memory for its scratch space"};
} catch (const std::exception& error) {
  return {ffi::ErrorCode::kInternal, error.what()};
}

/// Adds to a binding what `run` takes after its context.
template <class Binding>
auto with_operands(Binding binding) {
  return std::move(binding)
      .RemainingArgs()
      .RemainingRets()
      .template Attr<std::string_view>("entry_point")
      .template Attr<std::string_view>("names")
      .template Attr<ffi::Span<const double>>("options")
      .template Attr<bool>("deterministic");
}

XLA_FFI_Error* run_on_cpu(XLA_FFI_CallFrame* frame) {
  static const auto* const handler = with_operands(ffi::Ffi::Bind())
                                         .To([](auto... operands) { return run({}, operands...); })
                                         .release();
  return handler->Call(frame);
}

XLA_FFI_Error* run_on_cuda(XLA_FFI_CallFrame* frame) {
  const auto call = [](void* stream, std::int32_t device, ffi::ScratchAllocator scratch,
                       auto... operands) {
    // XLA takes scratch back when this returns, and reuses it only for later work on the stream.
    const auto allocate = [&](std::size_t bytes) {
      const std::optional<void*> memory = scratch.Allocate(bytes, 16);
      if (!memory) throw std::bad_alloc();
      return *memory;
    };
    return run(
        {.device = Device::Cuda, .device_index = device, .stream = stream, .allocate = allocate},
        operands...);
  };
  static const auto* const handler = with_operands(ffi::Ffi::Bind()
                                                       .Ctx<ffi::PlatformStream<void*>>()
                                                       .Ctx<ffi::DeviceOrdinal>()
                                                       .Ctx<ffi::ScratchAllocator>())
                                         .To(call)
                                         .release();
  return handler->Call(frame);
}

}  // namespace

std::vector<XlaHandler> xla_handlers() {
  return {{"cpu", reinterpret_cast<void*>(run_on_cpu)},
          {"CUDA", reinterpret_cast<void*>(run_on_cuda)}};
}

}  // namespace backlit::bindings

#else

std::vector<backlit::bindings::XlaHandler> backlit::bindings::xla_handlers() { return {}; }

#endif
