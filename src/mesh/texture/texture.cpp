#include "mesh/texture/texture.h"

#include "core/operator.h"
#include "core/pages.h"
#include "mesh/tables.h"
#include "mesh/tangents/tangents.h"

namespace backlit {
namespace mesh {
namespace {

/// Checks the sizes of texels whose shape has been matched, and finds the levels that `mips` holds.
MipLevels checked_levels(const Checks& check, const Array& texels, const Array& mips) {
  const Shape& shape = texels.shape;
  const int64_t planes = shape[0] * (shape.rank() == 5 ? 6 : 1);
  const auto require = [&](bool holds, const char* what) {
    if (!holds)
      check.fail(std::string("`texels` must have ") + what + ", but has shape " + to_string(shape));
  };
  require(min(shape[-3], shape[-2]) >= 1 && max(shape[-3], shape[-2]) <= MipLevels::kMaxSide,
          "sides from 1 to 2^24");
  require((shape.rank() == 5 ? 6 : 1) * shape[-3] * shape[-2] <= INT32_MAX,
          "fewer than 2^31 texels in each texture");
  require(planes * shape[-3] <= 1 << 30 && shape[-2] * shape[-1] <= 1 << 28,
          "at most 2^30 rows in all, and 2^28 numbers in a row");
  if (!mips) return MipLevels(shape, 0);

  const MipLevels levels(shape, MipLevels::kMaxLevels, mips.shape[0]);
  if (levels.rows != mips.shape[0]) {
    check.fail("`mips` must hold whole levels of `texels` " + to_string(shape) + ", but has " +
               std::to_string(mips.shape[0]) + " texels; build it from this texture");
  }
  return levels;
}

template <class Real, class A>
auto query_arrays(const BasicTextureInputs<A>& arrays) {
  return QueryArrays<Real, decltype(arrays.uv.template as<Real>())>{
      arrays.uv.template as<Real>(), arrays.uv_derivatives.template as<Real>(),
      arrays.level_bias.template as<Real>()};
}

struct BuildMips {
  static constexpr auto kName = "build_mips";
  Array texels;
  MutableArray mips;
  std::optional<int64_t> texel_count;

  void declare(Table& t) const {
    t.option("texel_count", texel_count).binds("K");
    t.input("texels", texels, kStored, "M Ht Wt C or M 6 Wt Wt C");
    t.output("mips", mips, kStored, "K C").dtype_of("texels");
  }

  void validate(const Checks& check) const { checked_levels(check, texels, {}); }

  void forward(const Context& context, const Checks& check) const {
    const MipLevels levels = checked_levels(check, texels, mips);
    expect_writes(context, {mips});
    on_backend(context, [&](auto& backend) { fill_mips(backend, levels, texels, mips); });
  }
};

struct Lookup {
  static constexpr auto kName = "texture";
  TextureInputs inputs;
  TextureOptions options;
  MutableArray color;
  Array grad_color;
  TextureGradients gradients;

  void declare(Table& t) const {
    declare_filtering(t, options);
    t.input("uv", inputs.uv, kReal, "N H W 2")
        .shape_if("boundary", Boundary::Cube, "N H W 3")
        .gradient(gradients.uv);
    t.input("uv_derivatives", inputs.uv_derivatives, kReal, "N H W 4")
        .shape_if("boundary", Boundary::Cube, "N H W 6")
        .optional()
        .gradient(gradients.uv_derivatives);
    t.input("level_bias", inputs.level_bias, kReal, "N H W")
        .optional()
        .gradient(gradients.level_bias);
    t.input("texels", inputs.texels, kStored, "N|1 Ht Wt C")
        .shape_if("boundary", Boundary::Cube, "N|1 6 Wt Wt C")
        .gradient(gradients.texels);
    t.input("mips", inputs.mips, kStored, "K C")
        .dtype_of("texels")
        .optional()
        .gradient(gradients.mips);
    declare_extent(t);
    t.output("color", color, kReal, "N H W C").gradient(grad_color);
  }

  void validate(const Checks& check) const {
    if (options.filter >= Filter::LinearMipmapNearest && !inputs.uv_derivatives &&
        !inputs.level_bias) {
      check.fail("a mipmap `filter` needs `uv_derivatives` or `level_bias`, but has neither");
    }
  }

  void forward(const Context& context, const Checks& check) const {
    const Texture texture = checked_texture(check);
    expect_writes(context, {color});
    const Extent extent = extent_of(check);

    texture.with_sampler([&]<class Sampler>(const Sampler& sampler) {
      using Real = typename Sampler::Real;
      const SampleTexture<Sampler> body{sampler, query_arrays<Real>(inputs), color.as<Real>()};
      on_backend(context, [&](auto& backend) { for_each_pixel(backend, extent, body); });
    });
  }

  void backward(const Context& context, const Checks& check) const {
    const Texture texture = checked_texture(check);
    check_mip_gradient(check, options, gradients.mips);
    expect_writes(context, {gradients.uv, gradients.uv_derivatives, gradients.level_bias});
    const Extent extent = extent_of(check);

    texture.with_sampler([&]<class Sampler>(const Sampler& sampler) {
      using Real = typename Sampler::Real;
      SampleTextureBackward<Sampler> body{sampler, query_arrays<Real>(inputs),
                                          grad_color.as<Real>(), query_arrays<Real>(gradients)};
      on_backend(context, [&](auto& backend) {
        Summation<Real> summation(backend, 4 * grad_color.shape.count());
        texture.sum_gradients(backend, summation, gradients.texels, gradients.mips,
                              body.grad_texels, [&] { for_each_pixel(backend, extent, body); });
      });
    });
  }

  void tangent(const Context& context, const Checks& check) const {
    const Texture texture = checked_texture(check);
    const TextureInputs changes{.uv = gradients.uv,
                                .uv_derivatives = gradients.uv_derivatives,
                                .level_bias = gradients.level_bias};
    const auto run = [&]<class Real, bool kCube>() {
      on_backend(context, [&](auto& backend) {
        const TextureTangent<Real, kCube> body{
            MovingTexture<Real, kCube>::of(backend, texture, gradients.texels, gradients.mips),
            query_arrays<Real>(inputs), query_arrays<Real>(changes),
            output_tangent<Real>(grad_color)};
        for_each_pixel(backend, extent_of(check), body);
      });
    };
    with_real(check.real(), [&]<class Real>() {
      if (options.boundary == Boundary::Cube) run.template operator()<Real, true>();
      else run.template operator()<Real, false>();
    });
  }

  [[nodiscard]] Texture checked_texture(const Checks& check) const {
    return {check, inputs.texels, inputs.mips, options, static_cast<bool>(inputs.uv_derivatives)};
  }
};

const Registration<BuildMips, Lookup> kRegistration;

}  // namespace

void declare_filtering(Table& t, const TextureOptions& options) {
  t.option("filter", options.filter,
           {"nearest", "linear", "linear-mipmap-nearest", "linear-mipmap-linear"});
  t.option("boundary", options.boundary, {"wrap", "clamp", "zero", "cube"});
  t.option("built_mips", options.built_mips);
}

void check_mip_gradient(const Checks& check, const TextureOptions& options,
                        const Array& grad_mips) {
  if (grad_mips && options.built_mips) {
    check.fail("`grad_mips` is for custom levels; the gradient of built ones goes to the texels");
  }
}

Texture::Texture(const Checks& check, const Array& texels, const Array& mips,
                 const TextureOptions& options, bool has_derivatives)
    : texels(texels),
      mips(mips),
      options(options),
      has_derivatives(has_derivatives),
      levels(checked_levels(check, texels, mips)),
      channels(static_cast<int>(texels.shape[-1])) {}

}  // namespace mesh

using namespace mesh;

std::int64_t mip_texel_count(const Shape& texels, int max_level) {
  BuildMips call{{nullptr, Dtype::Float32, texels}};
  call.validate(Checks(Operator::of<BuildMips>().table, Pass::Forward, &call, {}));
  return MipLevels(texels, max_level).rows;
}

void build_mips(const Context& context, const Array& texels, const MutableArray& mips) {
  run_forward(context, BuildMips{texels, mips});
}

void texture(const Context& context, const TextureInputs& inputs, const TextureOptions& options,
             const MutableArray& color) {
  run_forward(context, Lookup{inputs, options, color});
}

void texture_backward(const Context& context, const TextureInputs& inputs,
                      const TextureOptions& options, const Array& grad_color,
                      const TextureGradients& gradients) {
  run_backward(context, Lookup{inputs, options, {}, grad_color, gradients});
}

}  // namespace backlit
