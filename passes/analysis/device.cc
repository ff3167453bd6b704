// Device profiles: their JSON form, and the time that they give for a kernel.

#include "fxir/passes/analysis/device.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_format.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/latency/profile.h"

namespace fxir {
namespace internal {
namespace {

using inference::Family;
using Json = nlohmann::ordered_json;

constexpr std::string_view kH100 =
#include "fxir/passes/analysis/internal/latency/h100.inc"
    ;

constexpr int kVersion = 1;
constexpr size_t kMaxJsonBytes = 1 << 16;

struct FamilyInfo {
  const char* name;
  Family general;  // Whose rates it has if a profile leaves it out.
};

// In the order of Family.
constexpr std::array<FamilyInfo, inference::kNumFamilies> kFamilies = {{
    {"pointwise", Family::kPointwise},
    {"cast", Family::kPointwise},
    {"strided", Family::kPointwise},
    {"transposing", Family::kStrided},
    {"concat", Family::kPointwise},
    {"reduce", Family::kPointwise},
    {"softmax", Family::kPointwise},
    {"layer_norm", Family::kPointwise},
    {"batch_norm", Family::kPointwise},
    {"pool", Family::kPointwise},
    {"matmul", Family::kMatmul},
    {"matmul_unaligned", Family::kMatmul},
    {"attention", Family::kMatmul},
    {"conv", Family::kMatmul},
    {"conv_thin", Family::kConv},
    {"conv_grouped", Family::kConv},
    {"conv_depthwise", Family::kConvGrouped},
    {"relayout", Family::kPointwise},
}};

constexpr std::array<std::pair<const char*, double Profile::*>, 4> kDeviceFields = {{
    {"bandwidth", &Profile::bandwidth},
    {"cache_bandwidth", &Profile::cache_bandwidth},
    {"cache_bytes", &Profile::cache_bytes},
    {"uncached_step", &Profile::uncached_step},
}};

constexpr std::array<std::pair<const char*, double Rates::*>, 3> kRateFields = {{
    {"overhead", &Rates::overhead},
    {"operations_per_second", &Rates::operations_per_second},
    {"steps_per_second", &Rates::steps_per_second},
}};

[[noreturn]] void Refuse(std::string_view field, std::string_view problem) {
  throw Error(ErrorCode::kMalformed, Cat("in the device profile, '", field, "' ", problem));
}

double ReadNumber(const Json& json, std::string_view field) {
  if (!json.is_number() || json.get<double>() < 0) Refuse(field, "must be a number of at least 0");
  return json.get<double>();
}

const Json& ReadObject(const Json& json, std::string_view field) {
  if (!json.is_object()) Refuse(field, "must be an object");
  return json;
}

// Sets the member of `target` that `fields` has under `key`.
template <typename Target>
void ReadField(Target& target, const auto& fields, const std::string& key, const Json& value) {
  std::vector<std::string> names;
  for (const auto& [name, member] : fields) {
    if (key == name) return void(target.*member = ReadNumber(value, key));
    names.emplace_back(name);
  }
  Refuse(key, Cat("is no field", DidYouMean(key, names)));
}

std::map<DType, double> ReadByDType(const Json& json, std::string_view field) {
  std::map<DType, double> numbers;
  for (const auto& entry : ReadObject(json, field).items()) {
    const std::optional<DType> dtype = ParseDType(entry.key());
    if (!dtype) Refuse(entry.key(), "is no dtype");
    numbers[*dtype] = ReadNumber(entry.value(), entry.key());
  }
  return numbers;
}

Rates ReadRates(const Json& json, const std::string& family) {
  Rates rates;
  for (const auto& field : ReadObject(json, family).items()) {
    if (field.key() == "slowdown") {
      rates.slowdown = ReadByDType(field.value(), field.key());
    } else {
      ReadField(rates, kRateFields, field.key(), field.value());
    }
  }
  return rates;
}

void ReadFamilies(const Json& json, Profile& profile) {
  std::vector<std::string> names;
  for (const FamilyInfo& info : kFamilies) names.emplace_back(info.name);
  for (const auto& family : ReadObject(json, "families").items()) {
    const size_t index = std::ranges::find(names, family.key()) - names.begin();
    if (index == names.size())
      Refuse(family.key(), Cat("is no family", DidYouMean(family.key(), names)));
    profile.families[index] = ReadRates(family.value(), family.key());
  }
}

Json ParseProfile(std::string_view text) {
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    // After its id, the message is "parse error at line 3, column 7: syntax error while...".
    const std::string_view message = error.what();
    throw Error(ErrorCode::kMalformed, Cat("a device profile must be a small JSON object: ",
                                           message.substr(message.find(' ') + 1)));
  }
}

Profile ReadProfile(std::string_view text) {
  const Json json = text.size() <= kMaxJsonBytes ? ParseProfile(text) : Json();
  if (!json.is_object())
    throw Error(ErrorCode::kMalformed, "a device profile must be a small JSON object");
  Profile profile{.name = "device"};
  for (const auto& field : json.items()) {
    if (field.key() == "version") {
      if (field.value() != kVersion) Refuse("version", Cat("must be ", kVersion, " for this fxir"));
    } else if (field.key() == "name") {
      if (!field.value().is_string() || field.value().get<std::string>().empty())
        Refuse("name", "must be a string");
      profile.name = field.value().get<std::string>();
    } else if (field.key() == "families") {
      ReadFamilies(field.value(), profile);
    } else if (field.key() == "peak_flops") {
      profile.peak_flops = ReadByDType(field.value(), field.key());
    } else if (field.key() != "note") {
      ReadField(profile, kDeviceFields, field.key(), field.value());
    }
  }
  if (profile.bandwidth == 0) Refuse("bandwidth", "is missing");
  for (const Family family : {Family::kPointwise, Family::kMatmul}) {
    const auto index = static_cast<size_t>(family);
    if (!profile.families[index]) Refuse(kFamilies[index].name, "is missing among the families");
  }
  return profile;
}

double Seconds(double amount, double rate) { return rate > 0 ? amount / rate : 0; }

// 0 if there is none.
double PeakOf(const Profile& profile, DType dtype) {
  if (profile.peak_flops.contains(dtype)) return profile.peak_flops.at(dtype);
  double lowest = 0;
  for (const auto& [other, peak] : profile.peak_flops) {
    lowest = lowest > 0 ? std::min(lowest, peak) : peak;
  }
  // One complex MAC is four real ones.
  return IsComplex(dtype) ? lowest / 4 : lowest;
}

// A fit does not deserve more than three digits.
void WriteFields(const auto& source, const auto& fields, Json& json) {
  for (const auto& [name, member] : fields) {
    if (source.*member > 0) json[name] = Json::parse(absl::StrFormat("%.2e", source.*member));
  }
}

}  // namespace

Timing Profile::Time(const inference::Kernel& kernel, double uncached) const {
  auto index = static_cast<size_t>(kernel.family);
  while (!families[index]) index = static_cast<size_t>(kFamilies[index].general);
  const Rates& rates = *families[index];

  const double bytes = kernel.bytes.real();
  const bool has_cache = cache_bytes > 0 && cache_bandwidth > 0;
  const double cached = has_cache ? std::clamp(2 - 2 * bytes / cache_bytes, 0.0, 1 - uncached) : 0;
  const double memory = Seconds(bytes * cached, cache_bandwidth) + bytes * (1 - cached) / bandwidth;

  const auto slowdown = rates.slowdown.find(kernel.dtype);
  const double arithmetic = Seconds(kernel.operations.real(), rates.operations_per_second) *
                            (slowdown != rates.slowdown.end() ? slowdown->second : 1);
  // Each step of a dot product waits for its operands, and longer for weights out of memory.
  const bool waits = uncached > 0 && inference::StepsAlongDotProduct(kernel.family);
  const double wait = waits ? std::max(uncached_step, 1.0) : 1;
  double compute = arithmetic + wait * Seconds(kernel.steps.real(), rates.steps_per_second);
  // The other families' rates come from how they reach their elements, not from arithmetic.
  const bool has_macs = inference::HasMacs(kernel.family);
  if (has_macs) {
    compute = std::max(compute, Seconds(2 * kernel.operations.real(), PeakOf(*this, kernel.dtype)));
  }
  const double busy = std::max(memory, compute);

  const Bound bound = rates.overhead > busy          ? Bound::kOverhead
                      : has_macs && compute > memory ? Bound::kCompute
                                                     : Bound::kMemory;
  return {(rates.overhead + busy) * kernel.times.real(), bound};
}

std::string Profile::ToJson() const {
  Json json = {{"version", kVersion}, {"name", name}};
  WriteFields(*this, kDeviceFields, json);
  for (size_t i = 0; i < families.size(); ++i) {
    if (families[i]) WriteFields(*families[i], kRateFields, json["families"][kFamilies[i].name]);
  }
  return json.dump();
}

}  // namespace internal

Device Device::Load(const std::string& name_or_path) {
  if (name_or_path == "h100" || name_or_path == "H100") return FromJson(internal::kH100);
  std::error_code ignored;
  std::ifstream file(name_or_path, std::ios::binary);
  if (!file || std::filesystem::is_directory(name_or_path, ignored)) {
    throw Error(ErrorCode::kNotFound,
                internal::Cat("'", name_or_path, "' is neither a built-in device (h100) nor a ",
                              "profile's file; `python -m fxir calibrate` makes one"));
  }
  std::string text(internal::kMaxJsonBytes + 1, '\0');
  file.read(text.data(), static_cast<std::streamsize>(text.size()));
  text.resize(static_cast<size_t>(file.gcount()));
  return FromJson(text);
}

Device Device::FromJson(std::string_view json) {
  Device device;
  device.profile_ = std::make_shared<const internal::Profile>(internal::ReadProfile(json));
  return device;
}

const std::string& Device::name() const { return profile_->name; }

}  // namespace fxir
