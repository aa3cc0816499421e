#include "mesh/texture/texture.h"

#include "core/pages.h"
#include "mesh/checks.h"

namespace backlit {
namespace mesh {
namespace {

/// Checks the sizes of texels whose shape has been matched, and finds the levels that `mips` holds.
MipLevels checked_levels(Checks& check, const Array& texels, const Array& mips) {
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

  check.array("mips", mips, texels.dtype, "K C");
  const MipLevels levels(shape, MipLevels::kMaxLevels, mips.shape[0]);
  if (levels.rows != mips.shape[0]) {
    check.fail("`mips` must hold whole levels of `texels` " + to_string(shape) + ", but has " +
               std::to_string(mips.shape[0]) + " texels; build it from this texture");
  }
  return levels;
}

MipLevels checked_texture(Checks& check, const Array& texels, const Array& mips,
                          const TextureOptions& options) {
  if (options.filter > Filter::LinearMipmapLinear || options.boundary > Boundary::Cube) {
    check.fail("`filter` or `boundary` is not one of the modes");
  }
  const bool cube = options.boundary == Boundary::Cube;
  check.array("texels", texels, check.stored(), cube ? "N|1 6 Wt Wt C" : "N|1 Ht Wt C");
  return checked_levels(check, texels, mips);
}

Texture check_inputs(Checks& check, const TextureInputs& inputs, const TextureOptions& options) {
  const bool cube = options.boundary == Boundary::Cube;
  check.array("uv", inputs.uv, kReal, cube ? "N H W 3" : "N H W 2");
  check.optional("uv_derivatives", inputs.uv_derivatives, kReal, cube ? "N H W 6" : "N H W 4");
  check.optional("level_bias", inputs.level_bias, kReal, "N H W");
  if (options.filter >= Filter::LinearMipmapNearest && !inputs.uv_derivatives &&
      !inputs.level_bias) {
    check.fail("a mipmap `filter` needs `uv_derivatives` or `level_bias`, but has neither");
  }
  return {check, inputs.texels, inputs.mips, options, static_cast<bool>(inputs.uv_derivatives)};
}

template <class Real, class A>
auto query_arrays(const BasicTextureInputs<A>& arrays) {
  return QueryArrays<Real, decltype(arrays.uv.template as<Real>())>{
      arrays.uv.template as<Real>(), arrays.uv_derivatives.template as<Real>(),
      arrays.level_bias.template as<Real>()};
}

}  // namespace

void check_texel_gradients(const Checks& check, const Array& texels, const Array& mips,
                           const TextureOptions& options, const Array& grad_texels,
                           const Array& grad_mips) {
  check.gradient("grad_texels", grad_texels, texels);
  check.gradient("grad_mips", grad_mips, mips);
  if (grad_mips && options.built_mips) {
    check.fail("`grad_mips` is for custom levels; the gradient of built ones goes to the texels");
  }
}

Texture::Texture(Checks& check, const Array& texels, const Array& mips,
                 const TextureOptions& options, bool has_derivatives)
    : texels(texels),
      mips(mips),
      options(options),
      has_derivatives(has_derivatives),
      levels(checked_texture(check, texels, mips, options)),
      channels(static_cast<int>(texels.shape[-1])) {}

}  // namespace mesh

using namespace mesh;

std::int64_t mip_texel_count(const Shape& texels, int max_level) {
  Checks check("mip_texel_count", Context{});
  const Array array(nullptr, Dtype::Float32, texels);
  check.array("texels", array, kReal, texels.rank() == 5 ? "M 6 Wt Wt C" : "M Ht Wt C");
  checked_levels(check, array, {});
  return MipLevels(texels, max_level).rows;
}

void build_mips(const Context& context, const Array& texels, const MutableArray& mips) {
  Checks check("build_mips", context);
  check.array("texels", texels, kReal | Dtype::Float16 | Dtype::BFloat16,
              texels.shape.rank() == 5 ? "M 6 Wt Wt C" : "M Ht Wt C");
  check.array("mips", mips, texels.dtype, "K C");
  const MipLevels levels = checked_levels(check, texels, mips);
  if (mips.shape.count() == 0) return;
  expect_writes(context, {mips});

  with_reader(texels, [&]<class Reader>(const Reader& reader) {
    const MipChain<Reader> chain{levels, static_cast<int>(check["C"]), reader,
                                 mips.as<typename MipChain<Reader>::Stored>()};
    on_backend(context, [&](auto& backend) { build_levels(backend, chain); });
  });
}

void texture(const Context& context, const TextureInputs& inputs, const TextureOptions& options,
             const MutableArray& color) {
  Checks check("texture", context);
  const Texture texture = check_inputs(check, inputs, options);
  check.array("color", color, kReal, "N H W C");
  expect_writes(context, {color});
  const Extent extent = checked_extent(check);

  texture.with_sampler([&]<class Sampler>(const Sampler& sampler) {
    using Real = typename Sampler::Real;
    const SampleTexture<Sampler> body{sampler, query_arrays<Real>(inputs), color.as<Real>()};
    on_backend(context, [&](auto& backend) { for_each_pixel(backend, extent, body); });
  });
}

void texture_backward(const Context& context, const TextureInputs& inputs,
                      const TextureOptions& options, const Array& grad_color,
                      const TextureGradients& gradients) {
  Checks check("texture_backward", context);
  const Texture texture = check_inputs(check, inputs, options);
  check.array("grad_color", grad_color, kReal, "N H W C");
  check_texel_gradients(check, inputs.texels, inputs.mips, options, gradients.texels,
                        gradients.mips);
  check.gradient("grad_uv", gradients.uv, inputs.uv);
  check.gradient("grad_uv_derivatives", gradients.uv_derivatives, inputs.uv_derivatives);
  check.gradient("grad_level_bias", gradients.level_bias, inputs.level_bias);
  expect_writes(context, {gradients.uv, gradients.uv_derivatives, gradients.level_bias});
  const Extent extent = checked_extent(check);

  texture.with_sampler([&]<class Sampler>(const Sampler& sampler) {
    using Real = typename Sampler::Real;
    SampleTextureBackward<Sampler> body{sampler, query_arrays<Real>(inputs), grad_color.as<Real>(),
                                        query_arrays<Real>(gradients)};
    on_backend(context, [&](auto& backend) {
      Summation<Real> summation(backend, 4 * grad_color.shape.count());
      texture.sum_gradients(backend, summation, gradients.texels, gradients.mips, body.grad_texels,
                            [&] { for_each_pixel(backend, extent, body); });
    });
  });
}

}  // namespace backlit
