// Brings voxels from the caller's layout into the kernels', and their gradients back.
#pragma once

#include "core/parallel.h"
#include "core/storage.h"
#include "volumes/passes.h"

namespace backlit::volumes {

/// An array of grids as the kernels have it: channels last, and `padded` of them.
struct StagedVoxels {
  int64_t boxes;
  Vec3<int32_t> sizes;
  int channels, padded;
  bool channels_last;  ///< In the caller's array.

  StagedVoxels(const Array& array, int channels, int padded, bool channels_last)
      : boxes(array.shape[0] * array.shape[1]),
        channels(channels),
        padded(padded),
        channels_last(channels_last) {
    for (int j = 0; j < 3; ++j) {
      sizes[j] = array ? static_cast<int32_t>(array.shape[(channels_last ? 4 : 5) - j]) : 1;
    }
  }

  [[nodiscard]] int64_t nodes() const { return int64_t{sizes.x} * sizes.y * sizes.z; }
  [[nodiscard]] bool differs() const { return !channels_last || padded != channels; }

  /// The kernels' array for one of the caller's: scratch, unless that will do as it is.
  MutableArray stand_in(Backend& backend, const Array& array) const {
    if (!array || !differs()) return {const_cast<void*>(array.data), array.dtype, array.shape};
    const Shape shape{boxes, nodes(), padded};
    const auto bytes = shape.count() * static_cast<int64_t>(size_of(array.dtype));
    return {backend.scratch<char>(bytes), array.dtype, shape};
  }

  template <class BackendType>
  Array read(BackendType& backend, const Array& array) const {
    const MutableArray own = stand_in(backend, array);
    copy(backend, array, callers(), own, kernels());
    return own;
  }

  template <class BackendType>
  void write_back(BackendType& backend, const Array& own, const MutableArray& array) const {
    copy(backend, own, kernels(), array, callers());
  }

 private:
  [[nodiscard]] Layout callers() const { return Layout::of(nodes(), channels, channels_last); }
  [[nodiscard]] Layout kernels() const { return Layout::of(nodes(), padded, true); }

  template <class BackendType>
  void copy(BackendType& backend, const Array& from, const Layout& from_layout,
            const MutableArray& to, const Layout& to_layout) const {
    if (!from || !differs()) return;
    const auto run = [&]<class Word>() {
      for_each(backend, boxes * nodes(),
               CopyVoxels<Word>{from.as<Word>(), from_layout, to.as<Word>(), to_layout, nodes(),
                                channels});
    };
    if (is_half(from.dtype)) run.template operator()<uint16_t>();
    else with_real(from.dtype, run);
  }
};

}  // namespace backlit::volumes
