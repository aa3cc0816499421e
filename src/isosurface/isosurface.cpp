#include "isosurface/isosurface.h"

#include "core/operator.h"
#include "core/pointwise.h"
#include "core/summation.h"

namespace backlit {
namespace {

using isosurfaces::Cells;
using isosurfaces::LevelSet;

// Runs of cells are numbered in 32 bits. These sides keep their count from overflowing 64.
constexpr int64_t kLongestSide = 1 << 20;
constexpr int64_t kMostRuns = 1 << 30;

/// Declares the level and the values, and the size R of their index.
ArrayRow& declare_grid(Table& t, const ScalarGrid& grid) {
  t.option("level", grid.level).must_be("finite", [](double level) { return is_finite(level); });
  ArrayRow& values = t.input("values", grid.values, kReal, "X Y Z");
  for (const char* side : {"X", "Y", "Z"}) t.limit(side, kLongestSide);
  t.size("R", Cells::record_count(t["X"], t["Y"], t["Z"]));
  t.limit("R", kMostRuns);
  return values;
}

struct IndexIsosurface {
  static constexpr auto kName = "index_isosurface";
  ScalarGrid grid;
  MutableArray index, counts;

  void declare(Table& t) const {
    t.operation = "isosurface";
    declare_grid(t, grid);
    t.output("index", index, Dtype::Int32, "R 6");
    t.output("counts", counts, Dtype::Int32, "2");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const isosurfaces::BuildIndex<Real> work{
          LevelSet<Real>(grid), Cells(grid.values.shape, index.data), counts.as<int32_t>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }
};

struct Isosurface {
  static constexpr auto kName = "isosurface";
  ScalarGrid grid;
  Array index;
  std::optional<int> vertex_capacity, triangle_capacity;
  MutableArray vertices, triangles;
  Array grad_vertices;
  MutableArray grad_values, grad_offsets;

  void declare(Table& t) const {
    t.option("vertex_capacity", vertex_capacity).between(0, INT32_MAX - 1).binds("V");
    t.option("triangle_capacity", triangle_capacity).between(0, INT32_MAX - 1).binds("T");
    declare_grid(t, grid).gradient(grad_values);
    t.input("offsets", grid.offsets, kReal, "X Y Z 3").optional().gradient(grad_offsets);
    t.input("index", index, Dtype::Int32, "R 6");
    t.output("vertices", vertices, kReal, "V 3").gradient(grad_vertices);
    t.output("triangles", triangles, Dtype::Int32, "T 3");
  }

  void forward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      const isosurfaces::Extract<Real> work{surface<Real>(check), vertices.as<Real>(),
                                            triangles.as<int32_t>()};
      on_backend(context, [&](auto& backend) { run_pointwise(backend, work); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    with_real(check.real(), [&]<class Real>() {
      on_backend(context, [&](auto& backend) {
        isosurfaces::ExtractBackward<Real> work{surface<Real>(check), grad_vertices.as<Real>()};
        Summation<Real> summation(backend, 8 * check["V"]);
        summation.into(grad_values, work.grad_values);
        summation.into(grad_offsets, work.grad_offsets);
        summation.run([&] { run_pointwise(backend, work); });
      });
    });
  }

  template <class Real>
  [[nodiscard]] isosurfaces::Surface<Real> surface(const Checks& check) const {
    check.at_most("V", INT32_MAX - 1);
    check.at_most("T", INT32_MAX - 1);
    return {LevelSet<Real>(grid), Cells(grid.values.shape, index.data),
            static_cast<int>(check["V"]), static_cast<int>(check["T"])};
  }
};

const Registration<IndexIsosurface, Isosurface> kRegistration;

}  // namespace

int64_t isosurface_index_rows(int64_t x, int64_t y, int64_t z) {
  return Cells::record_count(x, y, z);
}

void index_isosurface(const Context& context, const ScalarGrid& grid, const MutableArray& index,
                      const MutableArray& counts) {
  run_forward(context, IndexIsosurface{grid, index, counts});
}

void isosurface(const Context& context, const ScalarGrid& grid, const Array& index,
                const MutableArray& vertices, const MutableArray& triangles) {
  run_forward(context, Isosurface{grid, index, {}, {}, vertices, triangles});
}

void isosurface_backward(const Context& context, const ScalarGrid& grid, const Array& index,
                         int64_t triangle_capacity, const Array& grad_vertices,
                         const MutableArray& grad_values, const MutableArray& grad_offsets) {
  const auto capacity = static_cast<int>(clamp<int64_t>(triangle_capacity, -1, INT32_MAX));
  run_backward(
      context,
      Isosurface{grid, index, {}, capacity, {}, {}, grad_vertices, grad_values, grad_offsets});
}

}  // namespace backlit
