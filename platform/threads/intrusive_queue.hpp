#pragma once

#include <atomic>

namespace plait {

/// A first-in, first-out queue that links its nodes through their member `Next`, and so never
/// allocates. Any thread may push, without a lock; one thread at a time pops.
template <class Node, Node* Node::*Next>
class IntrusiveQueue {
 public:
  void push(Node& node) {
    node.*Next = pushed_.load(std::memory_order_relaxed);
    while (!pushed_.compare_exchange_weak(node.*Next, &node)) {
    }
  }

  /// Null if the queue is empty.
  Node* pop() {
    if (oldest_ == nullptr && pushed_.load() != nullptr) {
      for (Node* node = pushed_.exchange(nullptr); node != nullptr;) {
        Node* older = node->*Next;
        node->*Next = oldest_;
        oldest_ = node;
        node = older;
      }
    }
    Node* node = oldest_;
    if (node != nullptr) oldest_ = node->*Next;
    return node;
  }

 private:
  std::atomic<Node*> pushed_ = nullptr;  // Newest first.
  Node* oldest_ = nullptr;               // Oldest first, and all older than those above.
};

}  // namespace plait
