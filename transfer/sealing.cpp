#include "transfer/sealing.h"

#include "media/markup.h"

namespace fw {
namespace {

// With the longest paths, a page or an answer still fits in one message.
constexpr int kPageItems = 512;

void describe(const mhl::Hash& hash, pb::Seal::Hash& message) {
  message.set_algorithm(std::string(name_of(hash.algorithm)));
  message.set_text(hash.text);
}

mhl::Algorithm algorithm_from(const std::string& name) {
  const std::optional<mhl::Algorithm> algorithm = mhl::algorithm_named(name);
  if (!algorithm) fail(Kind::protocol, "the peer named the unknown hash '{:.40}'", name);
  return *algorithm;
}

mhl::Hash hash_from(const pb::Seal::Hash& message) {
  std::optional<mhl::Hash> hash = mhl::Hash::parse(algorithm_from(message.algorithm()), message.text());
  if (!hash) fail(Kind::protocol, "the peer sent a malformed hash");
  return std::move(*hash);
}

const std::string& plain(const std::string& path) {
  if (!is_plain_path(path) || !media::fits_in_xml(path))
    fail(Kind::protocol, "the peer sent a path that is not plain");
  return path;
}

mhl::Sealed sealed_from(const pb::Sealed& answer) {
  mhl::Sealed sealed;
  for (const pb::Sealed::Generation& generation : answer.generations()) {
    auto& added = sealed.generations.emplace_back();
    added.manifest = {generation.path(), hash_from(generation.c4())};
    if (generation.has_content())
      added.root_hash = {hash_from(generation.content()), hash_from(generation.structure())};
  }
  for (const pb::Sealed::Failure& failure : answer.failures()) {
    sealed.errors.push_back(problem_with(failure.path(), error_from(failure.fault())));
  }
  return sealed;
}

// The outermost histories come last, and matter most.
pb::Message answer_for(const mhl::Sealed& sealed) {
  pb::Message message;
  pb::Sealed& answer = *message.mutable_sealed();
  for (auto next = sealed.generations.rbegin();
       next != sealed.generations.rend() && answer.generations_size() < kPageItems; ++next) {
    pb::Sealed::Generation& generation = *answer.add_generations();
    generation.set_path(next->manifest.path);
    describe(next->manifest.c4, *generation.mutable_c4());
    if (!next->root_hash) continue;
    describe(next->root_hash->content, *generation.mutable_content());
    describe(next->root_hash->structure, *generation.mutable_structure());
  }
  for (const Problem& problem : sealed.errors) {
    pb::Sealed::Failure& failure = *answer.add_failures();
    if (answer.failures_size() == kPageItems) {
      describe(Error(Kind::mismatch, fmt::format("{} more files differ from the destination's history",
                                                 sealed.errors.size() - kPageItems + 1)),
               *failure.mutable_fault());
      break;
    }
    failure.set_path(problem.file);
    describe(Error(kind_named(problem.kind), problem.message), *failure.mutable_fault());
  }
  return message;
}

}  // namespace

mhl::Sealed ask_to_seal(const Examiner& examiner, Conversation& conversation) {
  pb::Message message;
  int items = 0;
  const auto page = [&]() -> pb::Seal& {
    if (++items % kPageItems == 0) conversation.send(std::exchange(message, {}));
    return *message.mutable_seal();
  };

  const SourceTree& tree = examiner.tree();
  for (const std::string& root : tree.roots) page().add_roots(root);
  for (const auto& [folder, chain] : examiner.histories().chains()) {
    for (const mhl::Link& link : chain) {
      pb::Seal::Generation& generation = *page().add_generations();
      generation.set_folder(folder);
      generation.set_name(link.path);
      describe(link.c4, *generation.mutable_c4());
    }
  }
  for (uint32_t id = 0; id < tree.entries.size(); ++id) {
    const mhl::HashedFile& hashed = examiner.hashed(id);
    if (hashed.hashes.empty()) continue;
    pb::Seal::File& file = *page().add_files();
    file.set_path(tree.remote_path(id));
    file.set_size(hashed.size);
    for (const mhl::Hash& hash : hashed.hashes) describe(hash, *file.add_hashes());
  }
  page().set_algorithm(std::string(name_of(examiner.options().algorithm())));
  conversation.send(message);
  return sealed_from(conversation.expect(pb::Message::kSealed).sealed());
}

Problem not_sealed() {
  return {"", "not_sealed",
          "no ASC MHL generation was added, since the copy is not whole; mend the errors and run the same "
          "command again, which will add it"};
}

void SealTaker::hold(size_t path_bytes, size_t hashes) {
  if ((memory_ += mhl::order_memory(path_bytes, hashes)) > mhl::kMostOrderMemory)
    fail(Kind::unsupported, "the job has too many files for one manifest; send it in parts");
}

std::optional<mhl::Sealed> SealTaker::take(const pb::Seal& page, Destination& destination,
                                           Conversation& conversation, const std::stop_token& stop) {
  for (const std::string& root : page.roots()) {
    hold(root.size(), 0);
    order_.roots.insert(plain(root));
  }
  for (const pb::Seal::Generation& generation : page.generations()) {
    hold(generation.folder().size() + generation.name().size(), 2);
    order_.chains[plain(generation.folder())].push_back(
        {plain(generation.name()), hash_from(generation.c4())});
  }
  for (const pb::Seal::File& file : page.files()) {
    mhl::HashedFile hashed{file.size(), {}};
    for (const pb::Seal::Hash& message : file.hashes()) {
      mhl::Hash hash = hash_from(message);
      if (find_hash(hashed.hashes, hash.algorithm) == nullptr) hashed.hashes.push_back(std::move(hash));
    }
    if (hashed.hashes.empty()) fail(Kind::protocol, "the peer sent a file with no hash");
    hold(file.path().size(), hashed.hashes.size());
    order_.files[plain(file.path())] = std::move(hashed);
  }
  if (page.algorithm().empty()) return std::nullopt;
  order_.algorithm = algorithm_from(page.algorithm());
  mhl::Sealed sealed = mhl::seal(destination, std::exchange(order_, {}), stop);
  had_errors_ |= !sealed.errors.empty();
  conversation.send(answer_for(sealed));
  return sealed;
}

}  // namespace fw
