// Moves a triangle's corners, by gradient descent on the CPU, until its silhouette matches a
// target.
#include <backlit/mesh.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <vector>

namespace {

constexpr int kSize = 64;
constexpr int kPixels = kSize * kSize;
constexpr std::array<std::int32_t, 3> kCorners{0, 1, 2};

using Positions = std::array<float, 12>;  ///< Three vertices in clip space.
using Image = std::vector<float>;

/// A rendered silhouette, with all that its adjoint needs.
class Silhouette {
 public:
  explicit Silhouette(const Positions& positions) : positions_(positions) {
    backlit::build_topology(context_, mesh().triangles, topology());
    backlit::rasterize(context_, mesh(), {.height = kSize, .width = kSize}, raster());
    std::ranges::transform(ids_, mask_.begin(), [](std::int32_t id) { return id < 0 ? 0 : 1; });
    backlit::find_boundaries(context_, mesh(), raster(), edges());
    backlit::antialias(context_, mesh(), raster(), edges(), view(mask_), view(image_));
  }

  [[nodiscard]] const Image& image() const { return image_; }

  Positions backward(Image& grad_image) {
    Positions grad_positions{};
    backlit::antialias_backward(context_, mesh(), raster(), edges(), view(mask_), view(grad_image),
                                {}, {grad_positions.data(), {3, 4}});
    return grad_positions;
  }

 private:
  static backlit::MutableArray view(Image& image) { return {image.data(), {1, kSize, kSize, 1}}; }

  backlit::Mesh mesh() {
    return {.positions = {positions_.data(), {3, 4}},
            .triangles = {kCorners.data(), {1, 3}},
            .topology = topology()};
  }
  backlit::MutableRaster raster() {
    return {.triangle_id = {ids_.data(), {1, kSize, kSize}},
            .depth = {depth_.data(), {1, kSize, kSize}}};
  }
  backlit::MutableArray topology() { return {topology_.data(), {1, 3, 2}}; }
  backlit::MutableArray edges() { return {edges_.data(), {1, kSize, edges_per_row_}}; }

  backlit::Context context_;
  Positions positions_;
  std::vector<std::int32_t> topology_ = std::vector<std::int32_t>(6);
  std::vector<std::int32_t> ids_ = std::vector<std::int32_t>(kPixels);
  std::int64_t edges_per_row_ = backlit::boundary_row_length(kSize);
  std::vector<std::int32_t> edges_ = std::vector<std::int32_t>(kSize * edges_per_row_);
  Image depth_ = Image(kPixels);
  Image mask_ = Image(kPixels);
  Image image_ = Image(kPixels);
};

/// Takes one step, and returns the mean squared error before it.
float descend(Positions& positions, const Image& target) {
  Silhouette silhouette(positions);
  Image grad_image(kPixels);
  float loss = 0;
  for (int i = 0; i < kPixels; ++i) {
    const float error = silhouette.image()[i] - target[i];
    loss += error * error / kPixels;
    grad_image[i] = 2 * error / kPixels;
  }

  const Positions gradient = silhouette.backward(grad_image);
  for (int vertex = 0; vertex < 3; ++vertex) {
    for (const int x_or_y : {4 * vertex, 4 * vertex + 1})
      positions[x_or_y] -= 0.1F * gradient[x_or_y];
  }
  return loss;
}

}  // namespace

int main() try {
  const Image target =
      Silhouette({-0.8F, -0.7F, 0, 1, 0.7F, -0.4F, 0, 1, 0.1F, 0.8F, 0, 1}).image();
  Positions positions{-0.3F, -0.4F, 0, 1, 0.4F, -0.3F, 0, 1, -0.1F, 0.3F, 0, 1};

  const float first_loss = descend(positions, target);
  float loss = first_loss;
  for (int step = 1; step < 200; ++step) loss = descend(positions, target);
  std::printf("loss: %.2g at first, %.2g after 200 steps\n", first_loss, loss);
  return loss < first_loss / 100 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
