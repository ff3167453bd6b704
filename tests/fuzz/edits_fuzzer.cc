// Any sequence of edits, with erased nodes and those of another graph among the arguments. An edit
// that is refused changes nothing, and the graph's records of order, uses and names stay true.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <set>
#include <string>

#include "fxir/fxir.h"
#include "fxir/tests/fuzz/arguments.h"
#include "fxir/tests/fuzz/exercise.h"

namespace fxir {
namespace {

constexpr const char* kFunctions[] = {"torch.relu",       "operator.add",  "operator.iadd",
                                      "operator.getitem", "torch.cat",     "torch.rand_like",
                                      "torch.dropout",    "torch.reshape", "unknown.function"};
constexpr const char* kMethods[] = {"relu_", "view", "size", "clone", "add_"};
constexpr const char* kNames[] = {"relu", "relu_1", "relu_01", "x_4294967295",
                                  "1",    "a.b",    "for",     ""};

class Editor {
 public:
  explicit Editor(Dice& dice) : dice_(dice) {
    gm_->AddSubmodule("act", Module::Create("torch.nn.ReLU", {{"inplace", true}}));
    gm_->AddParameter("weight", Tensor({.sizes = {2, 2}}));
    dice_.nodes = {other_.Placeholder("foreign"), graph_.Placeholder("x")};
  }

  void Run() {
    constexpr int kMostEdits = 100;
    for (int count = 0; count < kMostEdits && dice_.remaining_bytes() > 0; ++count) {
      const std::string before = ToString(graph_);
      if (!Succeeds([&] { Edit(); })) {
        Require(ToString(graph_) == before, "a refused edit changes nothing");
      }
      CheckRecords();
    }
    scopes_.clear();
    if (graph_.output_node() == nullptr) Succeeds([&] { graph_.Output(dice_.AnyArg()); });
    if (dice_.ConsumeBool()) Succeeds([&] { RunPasses(*gm_, "sort"); });
    if (Succeeds([&] { gm_->Lint(); })) Exercise(*gm_);
  }

 private:
  Node* Create() {
    switch (dice_.Below(8)) {
      case 0:
        return graph_.Placeholder(dice_.PickValueInArray(kNames));
      case 1:
        return graph_.GetAttr("weight");
      case 2:
        return graph_.CallModule("act", {dice_.AnyNode()});
      case 3:
        return graph_.CallMethod(dice_.PickValueInArray(kMethods), dice_.AnyArgs());
      case 4:
        return graph_.NodeCopy(dice_.AnyNode());
      case 5:
        return graph_.Output(dice_.AnyArg());
      default:
        return graph_.CallFunction(dice_.PickValueInArray(kFunctions), dice_.AnyArgs());
    }
  }

  void Edit() {
    Node* node = dice_.AnyNode();
    Node* second = dice_.AnyNode();
    switch (dice_.Below(22)) {
      case 0:
        return graph_.EraseNode(node);
      case 1:
        return node->UpdateArg(dice_.Below(4), dice_.AnyArg());
      case 2:
        return node->InsertArg(dice_.Below(4), dice_.AnyArg());
      case 3:
        return node->UpdateKwarg(dice_.PickValueInArray({"out", "dim"}), dice_.AnyArg());
      case 4:
        return node->SetArgs(dice_.AnyArgs());
      case 5:
        return node->SetKwargs({});
      case 6:
        return node->SetTarget(Op::kCallFunction, dice_.PickValueInArray(kFunctions));
      case 7:
        return node->Rename(dice_.PickValueInArray(kNames));
      case 8:
        return node->Prepend(second);
      case 9:
        return node->Append(second);
      case 10:
        return node->ReplaceInputWith(second, dice_.AnyNode());
      case 11:
        node->ReplaceAllUsesWith(second);
        return;
      case 12:
        node->ReplaceAllUsesWith(second, [&](Node*) { return dice_.ConsumeBool(); });
        return;
      case 13:
        return node->SetValue(dice_.AnyTensorType());
      case 14:
        return scopes_.push_back(graph_.InsertingBefore(node));
      case 15:
        return scopes_.push_back(graph_.InsertingAfter(node));
      case 16:
        if (!scopes_.empty()) dice_.ConsumeBool() ? scopes_.pop_back() : scopes_.pop_front();
        return;
      case 17:
        return EditWhileWalking();
      default:
        return dice_.nodes.push_back(Create());
    }
  }

  // Each step of the walk is an edit of its own, which may be refused.
  void EditWhileWalking() {
    const NodeRange nodes = dice_.ConsumeBool() ? graph_.nodes() : graph_.nodes().reversed();
    for (Node* node : nodes) {
      Require(!node->is_erased(), "a walk meets only live nodes");
      if (dice_.remaining_bytes() == 0) return;
      Node* victim = dice_.ConsumeBool() ? node : dice_.AnyNode();
      const size_t action = dice_.Below(4);
      if (action == 0) Succeeds([&] { graph_.EraseNode(victim); });
      if (action == 1) Succeeds([&] { dice_.AnyNode()->Append(victim); });
    }
  }

  void CheckRecords() const {
    std::set<std::string> names;
    for (Node* node : graph_.nodes()) {
      Require(names.insert(node->name()).second, "names are unique");
      Require(node->prev() == nullptr || node->prev()->IsBefore(node), "order labels ascend");
      for (Node* input : node->inputs()) {
        Require(!input->is_erased() && &input->graph() == &graph_, "inputs are live");
        Require(std::ranges::count(input->users(), node) == 1, "an input knows its user");
      }
      for (Node* user : node->users()) {
        Require(std::ranges::count(user->inputs(), node) == 1, "a user knows its input");
      }
    }
    Require(names.size() == graph_.size(), "the size is the number of nodes");
  }

  Dice& dice_;
  const std::shared_ptr<GraphModule> gm_ = GraphModule::Create();
  Graph& graph_ = gm_->graph();
  Graph other_;
  std::list<InsertionScope> scopes_;
};

}  // namespace
}  // namespace fxir

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fxir::Dice dice(data, size);
  fxir::Editor(dice).Run();
  return 0;
}
