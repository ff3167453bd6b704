// The pair of files on disk: saving over an old pair, failing half way, and weights gone astray.

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <functional>
#include <utility>

#include "fxir/serialization/file.h"
#include "fxir/tests/files/samples.h"

namespace fxir {
namespace {

namespace fs = std::filesystem;

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::SizeIs;

double FirstWeight(const fs::path& path) { return WeightOf(*Load(path)).ToValues().front(); }

// Bytes that take no memory: each is the number of its MiB. `on_read` is told of each read.
class Generated final : public Storage {
 public:
  using OnRead = std::function<void(size_t offset, size_t size)>;

  static std::shared_ptr<GraphModule> InAModule(int64_t size, OnRead on_read) {
    auto gm = Linear(9);
    gm->AddBuffer("large", Tensor({.dtype = DType::kUInt8, .sizes = {size}},
                                  std::make_shared<Generated>(size, std::move(on_read))));
    return gm;
  }

  Generated(size_t size, OnRead on_read) : size_(size), on_read_(std::move(on_read)) {}
  size_t size() const override { return size_; }
  bool has_data() const override { return true; }

 private:
  void ReadChecked(size_t offset, std::span<std::byte> out) const override {
    on_read_(offset, out.size());
    for (size_t i = 0; i < out.size(); ++i) out[i] = static_cast<std::byte>((offset + i) >> 20);
  }

  size_t size_;
  OnRead on_read_;
};

using Weights = FolderTest;

TEST_F(Weights, AreNamedAfterTheGraphFileAndTheirContents) {
  WriteFile(folder_ / "model.safetensors", "the user's own");
  Save(*Linear(1), path_);
  EXPECT_THAT(Listing(),
              testing::UnorderedElementsAre("model.fxir", "model.safetensors",
                                            MatchesRegex(R"(model\.[0-9a-f]{16}\.safetensors)")));
  EXPECT_EQ(ReadFile(folder_ / "model.safetensors"), "the user's own");
  EXPECT_EQ(FirstWeight(path_), 1);
}

TEST_F(Weights, MakeNoFileIfAbsentOrUnwanted) {
  Save(*Linear(1), path_, {.weights = false});
  EXPECT_EQ(ReadFile(path_), ToBytes(*Linear(1)));
  Save(*Load(path_), path_);
  EXPECT_THAT(Listing(), ElementsAre("model.fxir"));
}

TEST_F(Weights, ComeBackInEveryDType) {
  const auto gm = GraphModule::Create();
  for (int number = 0; number <= static_cast<int>(DType::kInt7); ++number) {
    const auto dtype = static_cast<DType>(number);
    const std::vector bytes(3 * ItemSize(dtype), static_cast<std::byte>(number));
    gm->AddBuffer(DTypeName(dtype),
                  Tensor({.dtype = dtype, .sizes = {3}}, Storage::FromBytes(bytes)));
  }
  gm->AddBuffer("empty", Tensor({.sizes = {0, 2}}, Storage::FromBytes({})));
  gm->AddBuffer("__metadata__", WeightOf(*Linear(1)));
  gm->AddBuffer("\"\xff\n", WeightOf(*Linear(2)));
  Save(*gm, path_);
  const auto loaded = Load(path_);
  for (const auto& [name, buffer] : gm->buffers()) {
    const Tensor& copy = loaded->FindBuffer(name)->as_tensor();
    EXPECT_TRUE(copy.has_data()) << name;
    EXPECT_EQ(copy.layout(), buffer.as_tensor().layout()) << name;
    EXPECT_EQ(copy.ToBytes(), buffer.as_tensor().ToBytes()) << name;
  }
}

TEST_F(Weights, KeepTheDTypesThatSafetensorsHas) {
  const auto gm = GraphModule::Create();
  for (const DType dtype : {DType::kFloat8E8M0Fnu, DType::kFloat4E2M1FnX2}) {
    gm->AddBuffer(DTypeName(dtype), Tensor({.dtype = dtype, .sizes = {2, 3}},
                                           Storage::FromBytes(std::vector<std::byte>(6))));
  }
  EXPECT_THAT(ToBundle(*gm).weights,
              AllOf(HasSubstr(R"("float8_e8m0fnu":{"dtype":"F8_E8M0","shape":[2,3])"),
                    HasSubstr(R"("float4_e2m1fn_x2":{"dtype":"F4","shape":[2,6])")));
}

TEST_F(Weights, AreStreamed) {
  size_t largest_read = 0;
  Save(
      *Generated::InAModule(
          (3 << 20) + 5, [&](size_t, size_t size) { largest_read = std::max(largest_read, size); }),
      path_);
  EXPECT_LE(largest_read, 1 << 20);
  std::byte pair[2];
  Load(path_)->FindBuffer("large")->as_tensor().storage()->Read((3 << 20) - 1, pair);
  EXPECT_THAT(pair, ElementsAre(std::byte{2}, std::byte{3}));
}

TEST_F(Weights, AreFoundForBytesOnlyInAGivenFolder) {
  Save(*Linear(1), path_);
  EXPECT_TRUE(WeightOf(*FromBytes(ReadFile(path_), folder_)).has_data());
  EXPECT_TRUE(IsMissingWeights(*WeightOf(*FromBytes(ReadFile(path_))).storage()));
}

TEST_F(Weights, OfTheReplacedFileAreRemovedButStayReadable) {
  Save(*Linear(1), path_);
  const auto old = Load(path_);
  Save(*Linear(2), path_);
  EXPECT_THAT(Listing(), SizeIs(2));
  EXPECT_EQ(FirstWeight(path_), 2);
  EXPECT_THAT(WeightOf(*old).ToValues(), ElementsAre(1, 2, 3, 4));
}

TEST_F(Weights, StayWhileACopyOfTheGraphFileRefersToThem) {
  Save(*Linear(1), path_);
  fs::copy_file(path_, folder_ / "model.bak");
  Save(*Linear(2), path_);
  EXPECT_EQ(FirstWeight(folder_ / "model.bak"), 1);
}

TEST_F(Weights, StayThroughASaveWithoutWeights) {
  Save(*Linear(1), path_);
  Save(*Linear(1), path_, {.weights = false});
  EXPECT_THAT(Listing(), SizeIs(2));
}

TEST_F(Weights, StayWhenTheModuleLacksItsOwn) {
  const auto partly = Linear(2);
  partly->AddBuffer("absent", Tensor({.sizes = {2}}));
  const auto bare = Linear(3);
  bare->set_is_bare(true);
  for (const auto& gm : {FromBytes(ToBytes(*Linear(1))), partly, bare, GraphModule::Create()}) {
    fs::remove_all(folder_);
    fs::create_directory(folder_);
    Save(*Linear(1), path_);
    const fs::path weights = OnlyWeightsFile();
    EXPECT_THAT(Save(*gm, path_).kept_weights, ElementsAre(weights.string()));
    EXPECT_TRUE(fs::exists(weights));
  }
}

TEST_F(Weights, SurviveASaveOntoTheInput) {
  Save(*Linear(1), path_);
  const auto gm = Load(path_);
  Save(*gm, path_);
  EXPECT_EQ(FirstWeight(path_), 1);
  gm->AddBuffer("more", WeightOf(*Linear(7)));
  Save(*gm, path_);
  EXPECT_EQ(FirstWeight(path_), 1);
  EXPECT_THAT(Listing(), SizeIs(2));
}

TEST_F(Weights, ThatAreMissingAreNamedAndStillReferredTo) {
  Save(*Linear(1), path_);
  const fs::path weights = OnlyWeightsFile();
  fs::rename(weights, folder_ / "away");
  const auto names_it = AllOf(HasSubstr(weights.string()), HasSubstr("is missing"));

  LoadReport report;
  const auto gm = Load(path_, &report);
  EXPECT_THAT(report.missing_weights, ElementsAre(names_it));
  EXPECT_THAT(WeightOf(*gm).sizes(), ElementsAre(2, 2));
  EXPECT_THAT([&] { WeightOf(*gm).ToValues(); }, Refuses(ErrorCode::kNotFound, weights.string()));

  gm->AddBuffer("more", WeightOf(*Linear(7)));
  EXPECT_THAT(Save(*FromBundle(ToBundle(*gm)), path_).missing_weights, SizeIs(1));
  fs::rename(folder_ / "away", weights);
  EXPECT_EQ(Load(path_, &report)->FindBuffer("more")->as_tensor().ToValues().front(), 7);
  EXPECT_THAT(report.missing_weights, IsEmpty());
  EXPECT_EQ(FirstWeight(path_), 1);
}

TEST_F(Weights, ThatAreWrongAreNamedAndNotUsed) {
  Save(*Linear(1), path_);
  const fs::path weights = OnlyWeightsFile();
  const std::string bytes = ReadFile(weights);
  const auto expect_problem = [&](const std::string& cause) {
    LoadReport report;
    EXPECT_TRUE(IsMissingWeights(*WeightOf(*Load(path_, &report)).storage()));
    EXPECT_THAT(report.missing_weights,
                ElementsAre(AllOf(HasSubstr(weights.string()), HasSubstr(cause))));
  };
  const auto write_with = [&](const std::string& old_text, const std::string& new_text) {
    WriteFile(weights, std::string(bytes).replace(bytes.find(old_text), old_text.size(), new_text));
  };

  for (size_t size = 0; size < bytes.size(); ++size) {
    WriteFile(weights, bytes.substr(0, size));
    expect_problem("cut short");
  }
  WriteFile(weights, ToBundle(*Linear(2)).weights);
  expect_problem("fingerprint differs");
  WriteFile(weights, "some other kind of file");
  expect_problem("not a safetensors file");
  write_with("[0,16]", "[0,17]");
  expect_problem("leaves its bounds");
  write_with("[0,16]", "[4,16]");
  expect_problem("has 12 bytes for 'fc.weight', not 16");
  write_with("[0,16]", "[-1,0]");
  expect_problem("damaged");
  write_with("F32", "I32");
  expect_problem("has I32[2, 2] for 'fc.weight', not F32[2, 2]");
  write_with("[2,2]", "[2,3]");
  expect_problem("has F32[2, 3] for 'fc.weight', not F32[2, 2]");
  write_with("fc.weight", "fc.height");
  expect_problem("no entry 'fc.weight'");
  fs::remove(weights);
  ASSERT_EQ(mkfifo(weights.c_str(), 0600), 0);
  expect_problem("not a regular file");
}

TEST_F(Weights, ThatChangeAfterTheLoadAreNotMisread) {
  Save(*Linear(1), path_);
  const auto gm = Load(path_);
  WriteFile(OnlyWeightsFile(), ToBundle(*Linear(2)).weights);
  EXPECT_THAT([&] { WeightOf(*gm).ToValues(); }, Refuses(ErrorCode::kIo, "overwritten"));
  WriteFile(OnlyWeightsFile(), "");
  EXPECT_THAT([&] { WeightOf(*gm).ToValues(); }, Refuses(ErrorCode::kIo, "cut short"));
}

TEST_F(Weights, BehindALinkAreReadOnlyFromTheGraphFilesFolder) {
  const fs::path store = folder_ / "store";
  fs::create_directory(store);
  Save(*Linear(1), path_);
  const fs::path weights = OnlyWeightsFile();
  fs::rename(weights, store / "weights");
  fs::create_symlink(store / "weights", weights);
  LoadReport report;
  Load(path_, &report);
  EXPECT_THAT(report.missing_weights, ElementsAre(HasSubstr("leaves the graph file's folder")));

  fs::rename(path_, store / "graph");
  fs::create_symlink(store / "graph", path_);
  EXPECT_EQ(FirstWeight(path_), 1);
}

using Saving = FolderTest;

TEST_F(Saving, GoesThroughALinkAndKeepsPermissions) {
  constexpr fs::perms kPrivate = fs::perms::owner_read | fs::perms::owner_write;
  Save(*Linear(1), path_);
  fs::permissions(path_, kPrivate);
  const fs::path link = folder_ / "links" / "latest.fxir";
  fs::create_directory(link.parent_path());
  fs::create_symlink(path_, link);
  Save(*Linear(2), link);
  EXPECT_EQ(FirstWeight(path_), 2);
  EXPECT_EQ(FirstWeight(link), 2);
  EXPECT_EQ(fs::status(path_).permissions(), kPrivate);
  EXPECT_EQ(fs::status(OnlyWeightsFile()).permissions(), kPrivate);
}

TEST_F(Saving, TakesAnyFileName) {
  for (const std::string& name :
       {std::string(250, 'n') + ".fxir", std::string("a\\b c"), std::string(".fxir")}) {
    Save(*Linear(1), folder_ / name);
    EXPECT_EQ(FirstWeight(folder_ / name), 1);
  }
}

TEST_F(Saving, NamesAPathThatWillNotDo) {
  EXPECT_THAT([&] { Save(*Linear(1), folder_); }, Refuses(ErrorCode::kIo, "is a folder"));
  EXPECT_THAT([&] { Save(*Linear(1), folder_ / "no" / "m.fxir"); },
              Refuses(ErrorCode::kNotFound, (folder_ / "no").string()));
  EXPECT_THAT([&] { Load(path_); }, Refuses(ErrorCode::kNotFound, path_.string()));
  EXPECT_THAT([&] { Load(folder_); }, Refuses(ErrorCode::kIo, folder_.string()));
  ASSERT_EQ(mkfifo(path_.c_str(), 0600), 0);
  EXPECT_THAT([&] { Save(*Linear(1), path_); }, Refuses(ErrorCode::kIo, "pipe or a device"));
  EXPECT_TRUE(fs::is_fifo(path_));
}

TEST_F(Saving, ThatFailsLeavesNothing) {
  const auto gm = Generated::InAModule(2 << 20, [](size_t offset, size_t) {
    if (offset > 0) throw Error(ErrorCode::kIo, "the device is gone");
  });
  EXPECT_THAT([&] { Save(*gm, path_); }, Refuses(ErrorCode::kIo, "the device is gone"));
  EXPECT_THAT(Listing(), IsEmpty());
}

using SavingDeathTest = FolderTest;

TEST_F(SavingDeathTest, ThatIsKilledLeavesTheOldPair) {
  Save(*Linear(1), path_);
  const auto gm = Generated::InAModule(2 << 20, [](size_t offset, size_t) {
    if (offset > 0) std::raise(SIGKILL);
  });
  EXPECT_EXIT(Save(*gm, path_), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(FirstWeight(path_), 1);
}

// While it lives, a write past `room` bytes fails, as on a full disk.
class SmallDisk {
 public:
  explicit SmallDisk(rlim_t room) : usual_handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &usual_limit_);
    const rlimit limit{room, usual_limit_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~SmallDisk() {
    setrlimit(RLIMIT_FSIZE, &usual_limit_);
    std::signal(SIGXFSZ, usual_handler_);
  }

 private:
  void (*usual_handler_)(int);
  rlimit usual_limit_{};
};

TEST_F(Saving, ToAFullDiskLeavesTheOldPair) {
  Save(*Linear(1), path_);
  const std::vector<std::string> before = Listing();
  const auto gm = Linear(2);
  gm->meta().Set("filler", std::string(2000, 'x'));
  for (const rlim_t room : {20, 1000}) {  // Too little for the weights; for the graph file.
    const auto save = [&] {
      const SmallDisk disk(room);
      Save(*gm, path_);
    };
    EXPECT_THAT(save, Refuses(ErrorCode::kIo, "writing"));
    EXPECT_EQ(Listing(), before);
    EXPECT_EQ(FirstWeight(path_), 1);
  }
}

}  // namespace
}  // namespace fxir
