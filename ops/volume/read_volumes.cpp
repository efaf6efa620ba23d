// read_volumes: NIfTI, TIFF and HDF5 volumes, with their place in space and their label maps.
#include <fmt/format.h>

#include <cmath>

#include "core/error.hpp"
#include "core/layout_parameter.hpp"
#include "core/registry.hpp"
#include "ops/io/list_sources.hpp"
#include "ops/volume/formats.hpp"
#include "ops/volume/label_files.hpp"
#include "ops/volume/track.hpp"

namespace foveal {
namespace {

using Known = Placement::Known;

Schema schema() {
  return {
      .name = "read_volumes",
      .summary = "Reads NIfTI files, TIFF stacks and HDF5 datasets, and their label maps.",
      .details =
          "A folder is searched for `.nii`, `.nii.gz`, `.tif`, `.tiff`, `.h5`, `.hdf5` and `.hdf` files. D, "
          "H "
          "and W are NIfTI's k, j and i, and its fourth axis is C. Its slope and intercept are applied. Each "
          "sample carries its spacing and orientation through later steps.\n\n"
          "With `labels`, a scan also carries its label map, which the op `labels` gives at any later point, "
          "on the grid that the scan has there. [volumes.md](volumes.md) has the rules.",
      .outputs = {{"volumes", "DHW or CDHW"},
                  {"labels",
                   "the maps on the files' own grid, and empty if none are read; for the grid of a later "
                   "step, use the op `labels`"}},
      .parameters = {
          input_path_parameter(),
          {.name = "dataset", .kind = Kind::text, .help = "in an HDF5 file; by default its only one"},
          {.name = "layout",
           .kind = Kind::text,
           .help = "what an HDF5 dataset's axes mean, such as DHWC; by default HW, DHW or CDHW; other "
                   "formats are refused with it"},
          {.name = "spacing",
           .kind = Kind::real,
           .nesting = Nesting::list,
           .help = "a voxel's size as [D, H, W] or one number, for files that state none; one that states "
                   "another is refused",
           .least = 1e-12,
           .most = 1e12},
          {.name = "replace_spacing",
           .kind = Kind::boolean,
           .help = "take `spacing` whatever a file states",
           .fallback = false},
          {.name = "unit",
           .kind = Kind::word,
           .help = "converts the spacing of a file that names its unit, and is the unit of `spacing`; by "
                   "default each file's own",
           .words = {"nm", "um", "mm", "cm", "m"}},
          {.name = "labels",
           .kind = Kind::text,
           .help = "the label maps, given as `path` is; each has its scan's relative path"},
          {.name = "label_name",
           .kind = Kind::text,
           .nesting = Nesting::list,
           .help = "a part of a scan's name and what the map has in its place, as in [img, label]"},
          {.name = "label_dataset",
           .kind = Kind::text,
           .help = "the map's HDF5 dataset; without `labels`, in the scan's own file"},
          {.name = "check_affine",
           .kind = Kind::boolean,
           .help = "refuse a map that lies elsewhere in space than its scan, or has another spacing",
           .fallback = true},
          {.name = "max_voxels",
           .kind = Kind::integer,
           .help = "a volume with more, over all channels, is refused before it is read",
           .fallback = VolumeOptions().max_voxels,
           .least = 1,
           .most = 1e12}}};
}

std::string text_or_empty(const Parameters& parameters, std::string_view name) {
  if (!parameters.has(name)) return {};
  if (parameters.text(name).empty()) throw ParameterError(name, "{} is empty", name);
  return parameters.text(name);
}

std::array<Index, 3> lengths_of(const Tensor& voxels) {
  return {voxels.extent('D'), voxels.extent('H'), voxels.extent('W')};
}

// The furthest that the two put one voxel apart, which is at a corner.
double distance_between(const Affine& a, const Affine& b, const std::array<Index, 3>& lengths) {
  double furthest = 0;
  for (int corner = 0; corner < 8; ++corner) {
    std::array<double, 3> apart{};
    for (int row = 0; row < 3; ++row) {
      apart[row] = a[row][3] - b[row][3];
      for (int axis = 0; axis < 3; ++axis) {
        const auto index = static_cast<double>((corner >> axis & 1) * (lengths[axis] - 1));
        apart[row] += (a[row][column_of(axis)] - b[row][column_of(axis)]) * index;
      }
    }
    furthest = std::max(furthest, std::hypot(apart[0], apart[1], apart[2]));
  }
  return furthest;
}

void check_same_shape(const Volume& scan, const Volume& map) {
  if (lengths_of(scan.voxels) == lengths_of(map.voxels)) return;
  throw InputError("is {}, but the scan is {}", to_string(map.voxels), to_string(scan.voxels));
}

std::string spacing_text(const Placement& placement) {
  const Spacing spacing = placement.stated_spacing();
  const bool has_depth = placement.known != Known::slice;
  return fmt::format("[{:.6g}]{}{}{}", fmt::join(std::span(spacing).last(has_depth ? 3 : 2), ", "),
                     placement.unit.empty() ? "" : " ", placement.unit, has_depth ? "" : " along H and W");
}

// Tools round a header's numbers differently, so this much of a voxel is allowed.
constexpr double slack = 0.1;

// Over each axis's whole length, as far as both are stated.
bool spacings_agree(const Spacing& a, const Spacing& b, const std::array<Index, 3>& lengths) {
  for (int axis = 0; axis < 3; ++axis) {
    const double apart = std::abs(a[axis] - b[axis]) * static_cast<double>(lengths[axis] - 1);
    if (a[axis] != 0 && b[axis] != 0 && apart > slack * a[axis]) return false;
  }
  return true;
}

void check_same_place(const Volume& scan, const Placement& map) {
  constexpr const char* advice = "if its voxels do match the scan's one for one, set `check_affine: false`";
  if (scan.placement.known != Known::orientation || map.known != Known::orientation) {
    if (spacings_agree(scan.placement.stated_spacing(), map.stated_spacing(), lengths_of(scan.voxels)))
      return;
    throw InputError("has a spacing of {}, but the scan has {}; {}", spacing_text(map),
                     spacing_text(scan.placement), advice);
  }
  const Affine& affine = scan.placement.affine;
  const double voxels =
      distance_between(affine, map.affine, lengths_of(scan.voxels)) / std::ranges::min(spacing_of(affine));
  if (voxels <= slack) return;
  throw InputError("lies up to {:.3g} voxels away from the scan, by their affines; {}", voxels, advice);
}

class ReadVolumes : public Reader {
 public:
  explicit ReadVolumes(const Parameters& parameters)
      : path_(parameters.text("path")),
        options_{text_or_empty(parameters, "dataset"), optional_layout(parameters),
                 parameters.integer("max_voxels"), parameters.boolean("replace_spacing")},
        unit_(text_or_empty(parameters, "unit")),
        labels_(text_or_empty(parameters, "labels")),
        label_options_{.dataset = text_or_empty(parameters, "label_dataset"),
                       .max_voxels = options_.max_voxels,
                       .replaces_spacing = options_.replaces_spacing || !parameters.boolean("check_affine")},
        check_affine_(parameters.boolean("check_affine")) {
    if (parameters.has("spacing")) {
      const std::vector<double> given = parameters.reals("spacing");
      if (given.size() != 1 && given.size() != 3)
        throw ParameterError("spacing", "spacing is [D, H, W] or one number, but has {}", given.size());
      spacing_ = {given[0], given[given.size() / 2], given.back()};
    }
    if (options_.replaces_spacing && !spacing_)
      throw ParameterError("replace_spacing", "replace_spacing needs `spacing`");
    std::string spatial(options_.layout.letters());
    std::erase_if(spatial, [](char letter) { return letter == 'C' || letter == 'N'; });
    label_options_.layout = Layout(spatial);
    if (!parameters.has("label_name")) return;
    for (const Value& part : parameters.list("label_name")) renaming_.push_back(part.as<std::string>());
    if (renaming_.size() != 2) {
      throw ParameterError("label_name",
                           "label_name is a part of a scan's name and the map's, as in [img, label]");
    }
    if (labels_.empty()) throw ParameterError("label_name", "label_name needs `labels`, where the maps are");
  }

  Sources list() const override {
    Sources scans = list_sources(path_, volume_extensions);
    if (labels_.empty()) return scans;
    label_files().leave_out_maps(scans);
    for (const Source& scan : scans) {
      if (label_files().find(scan)) return scans;
    }
    if (scans.empty()) throw UsageError("every file in {} is the label map of another", path_.string());
    throw UsageError("no scan has a label map. For {}: {}; see `label_name`", scans.name(0),
                     label_files().why_not_found(scans[0]));
  }

  std::optional<std::filesystem::path> companion(const Source& source) const override {
    const std::optional<Source> map = labels_.empty() ? std::nullopt : label_files().find(source);
    return map ? std::optional(map->file) : std::nullopt;
  }

  std::vector<Sample> read(const Source& source, Context& context) const override {
    const std::optional<Source> map_file = map_of(source);
    if (!options_.layout.empty() && !is_hdf5(source))
      throw UsageError(
          "`layout` is only for HDF5 datasets; a NIfTI or TIFF file's own header gives its axes");
    const Volume scan = read_volume(source, options_, context);
    const auto origin = std::make_shared<VolumeTrack::Origin>();
    origin->lengths = lengths_of(scan.voxels);
    origin->placement = settled(scan.placement, origin->lengths);
    if (map_file) {
      origin->map = read_map(*map_file, scan, context);
      origin->labels = LabelRange::of(*origin->map);
    }

    // As an output, the map also counts towards a batch's bytes, and keeps maps of two dtypes in two batches.
    std::vector<Sample> samples{
        {scan.voxels},
        {origin->map ? *origin->map
                     : Tensor::allocate(context, Memory::host, DType::u8, {0, 0, 0}, Layout("DHW"))}};
    const auto track = std::make_shared<VolumeTrack>(origin);
    samples[0].geometry.track = track;
    samples[1].geometry.track = track->as_label_map();
    return samples;
  }

 private:
  // The file's own, after `unit` and `spacing`.
  Placement settled(const Placement& own, const std::array<Index, 3>& lengths) const {
    Placement placement = own.in_unit(unit_);
    if (!spacing_) return placement;
    if (!options_.replaces_spacing && !spacings_agree(placement.stated_spacing(), *spacing_, lengths)) {
      throw UsageError(
          "it states a spacing of {}, but `spacing` is [{:.6g}]; leave that out, or set `replace_spacing: "
          "true`",
          spacing_text(placement), fmt::join(*spacing_, ", "));
    }
    if (!unit_.empty()) placement.unit = unit_;
    return placement.with_spacing(*spacing_);
  }

  // Not listed by the constructor, so that a pipeline can be checked where its files are not.
  const LabelFiles& label_files() const {
    const std::lock_guard lock(listing_);
    try {
      return label_files_ ? *label_files_
                          : label_files_.emplace(labels_, path_, renaming_, !label_options_.dataset.empty());
    } catch (const UsageError& error) {
      throw UsageError("labels: {}", error.what());
    }
  }

  std::optional<Source> map_of(const Source& scan) const {
    if (labels_.empty()) return label_options_.dataset.empty() ? std::nullopt : std::optional(scan);
    std::optional<Source> map = label_files().find(scan);
    if (!map) throw InputError("{}", label_files().why_not_found(scan));
    return map;
  }

  Tensor read_map(const Source& file, const Volume& scan, Context& context) const {
    if (labels_.empty() && !is_hdf5(file))
      throw UsageError("label_dataset without `labels` needs the scan to be an HDF5 file");
    try {
      const Volume map = read_volume(file, label_options_, context);
      check_same_shape(scan, map);
      if (check_affine_) check_same_place(scan, map.placement.in_unit(scan.placement.unit));
      return map.voxels;
    } catch (const InputError& error) {
      throw InputError("its label map {}: {}", file.name, error.what());
    } catch (const UsageError& error) {
      throw UsageError("its label map {}: {}", file.name, error.what());
    }
  }

  std::filesystem::path path_;
  VolumeOptions options_;
  std::optional<Spacing> spacing_;
  std::string unit_;  // empty for each file's own
  std::filesystem::path labels_;
  VolumeOptions label_options_;
  std::vector<std::string> renaming_;
  bool check_affine_;
  mutable std::mutex listing_;
  mutable std::optional<LabelFiles> label_files_;
};

const bool registered = register_op<ReadVolumes>(schema());

}  // namespace
}  // namespace foveal
