#include "backlit/remesh.h"

#include <algorithm>

#include "core/operator.h"
#include "remesh/decimate.h"
#include "remesh/pack.h"

namespace backlit {
namespace {

using remesh::Point;

/// The mesh that both operators take. They work on a copy that is centred, and about 1 across.
struct MeshArguments {
  Array vertices, triangles;

  void declare(Table& t) const {
    t.input("vertices", vertices, Dtype::Float64, "V 3");
    t.input("triangles", triangles, Dtype::Int32, "T 3");
    t.limit("V", INT32_MAX);
    t.limit("T", INT32_MAX / 3);
  }

  struct Normalized {
    remesh::Surface surface;
    Point center{};
    double size = 1;
  };

  [[nodiscard]] Normalized read(const Checks& check) const {
    Normalized mesh;
    Point lower{kInfinity<double>, kInfinity<double>, kInfinity<double>};
    Point upper = -lower;
    for (int64_t v = 0; v < check["V"]; ++v) {
      const Point point = load_row<3>(vertices.as<double>(), v);
      if (!is_finite(point))
        check.fail("`vertices` must be finite, but row " + std::to_string(v) + " is not");
      mesh.surface.points.push_back(point);
      lower = min(lower, point);
      upper = max(upper, point);
    }
    mesh.center = 0.5 * lower + 0.5 * upper;
    const Point half = upper - mesh.center;
    // A power of two scales without rounding.
    if (const double most = max(half.x, max(half.y, half.z)); std::isnormal(most))
      mesh.size = std::ldexp(1.0, std::ilogb(most));
    for (Point& point : mesh.surface.points) point = 1 / mesh.size * (point - mesh.center);

    for (int64_t t = 0; t < check["T"]; ++t) {
      const remesh::Triangle corners = load_row<3>(triangles.as<int32_t>(), t);
      if (min(corners.x, min(corners.y, corners.z)) < 0 ||
          max(corners.x, max(corners.y, corners.z)) >= std::ssize(mesh.surface.points)) {
        check.fail("`triangles` must name rows of `vertices`, but row " + std::to_string(t) +
                   " does not");
      }
      mesh.surface.triangles.push_back(corners);
    }
    return mesh;
  }
};

/// Whether there is work to do, which must then be on the CPU.
bool runs_on_cpu(const Context& context, const Checks& check) {
  if (context.device != Device::Cpu) check.fail("`vertices` must be on the CPU");
  return !context.dry_run;
}

struct Decimate {
  static constexpr auto kName = "decimate";
  MeshArguments mesh;
  int64_t goal = 0;
  MutableArray moved, kept;

  void declare(Table& t) const {
    t.option("goal", goal).between(0, 0x1p53);
    mesh.declare(t);
    t.output("moved", moved, Dtype::Float64, "V 3");
    t.output("kept", kept, Dtype::Int32, "T 3");
  }

  void forward(const Context& context, const Checks& check) const {
    if (!runs_on_cpu(context, check)) return;
    auto [surface, center, size] = mesh.read(check);
    remesh::decimate(surface, goal);
    for (int v = 0; v < std::ssize(surface.points); ++v)
      store_row(moved.as<double>(), v, center + size * surface.points[v]);
    for (int t = 0; t < surface.triangle_count(); ++t)
      store_row(kept.as<int32_t>(), t, surface.triangles[t]);
  }
};

struct Unwrap {
  static constexpr auto kName = "unwrap";
  MeshArguments mesh;
  AtlasOptions options;
  MutableArray uv, uv_triangles, charts, height;

  void declare(Table& t) const {
    t.option("width", options.width).between(8, 1 << 15);
    t.option("padding", options.padding).between(1, 256);
    mesh.declare(t);
    t.size("U", t["T"] * 3);
    t.output("uv", uv, Dtype::Float64, "U 2");
    t.output("uv_triangles", uv_triangles, Dtype::Int32, "T 3");
    t.output("charts", charts, Dtype::Int32, "T");
    t.output("height", height, Dtype::Int32, "1");
  }

  void validate(const Checks& check) const {
    if (options.width < 4 * options.padding)
      check.fail("`width` must be at least 4 times `padding`");
  }

  void forward(const Context& context, const Checks& check) const {
    if (!runs_on_cpu(context, check)) return;
    const Cpu cpu(context);
    std::vector<remesh::Chart> cut = remesh::cut_into_charts(cpu, mesh.read(check).surface);
    const auto rows = static_cast<int32_t>(remesh::pack(cpu, cut, options));
    *height.as<int32_t>() = rows;

    std::fill_n(uv.as<double>(), uv.shape.count(), 0.0);
    const remesh::Point2 texel{1.0 / options.width, 1.0 / rows};
    int first_point = 0;
    for (int chart = 0; chart < std::ssize(cut); ++chart) {
      const auto& [triangles, layout] = cut[chart];
      for (int h = 0; h < std::ssize(layout.corners); ++h) {
        charts.as<int32_t>()[triangles[h / 3]] = chart;
        uv_triangles.as<int32_t>()[3 * triangles[h / 3] + h % 3] = first_point + layout.corners[h];
      }
      for (const remesh::Point2& point : layout.points)
        store_row(uv.as<double>(), first_point++, point * texel);
    }
  }
};

const Registration<Decimate, Unwrap> kRegistration;

}  // namespace

void decimate(const Context& context, const Array& vertices, const Array& triangles, int64_t goal,
              const MutableArray& moved, const MutableArray& kept) {
  run_forward(context, Decimate{{vertices, triangles}, goal, moved, kept});
}

void unwrap(const Context& context, const Array& vertices, const Array& triangles,
            const AtlasOptions& options, const MutableArray& uv, const MutableArray& uv_triangles,
            const MutableArray& charts, const MutableArray& height) {
  run_forward(context, Unwrap{{vertices, triangles}, options, uv, uv_triangles, charts, height});
}

}  // namespace backlit
