// Shows that the simulated device carries a correct program, and that each of its rules really fires.
#include <arpa/inet.h>
#include <fcntl.h>
#include <gtest/gtest.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#include <array>
#include <cstring>
#include <functional>
#include <thread>

namespace {

constexpr size_t kBytes = 16 << 20;
constexpr unsigned kWritable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

struct Seen {
  rdma_cm_id* id;
  std::string private_data;
};

Seen expect_event(rdma_event_channel* channel, rdma_cm_event_type type) {
  rdma_cm_event* event = nullptr;
  rdma_get_cm_event(channel, &event);
  EXPECT_EQ(event->event, type);
  Seen seen{event->id, {}};
  if (const auto* data = static_cast<const char*>(event->param.conn.private_data)) {
    seen.private_data.assign(data, event->param.conn.private_data_len);
  }
  rdma_ack_cm_event(event);
  return seen;
}

struct End {
  rdma_event_channel* events = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  ibv_pd* pd = nullptr;
  ibv_comp_channel* channel = nullptr;
  ibv_cq* cq = nullptr;
  ibv_mr* mr = nullptr;
  char* memory =
      static_cast<char*>(mmap(nullptr, kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  ibv_sge entry{};

  int build(int completions, uint32_t inline_bytes = 16) {
    pd = ibv_alloc_pd(id->verbs);
    channel = ibv_create_comp_channel(id->verbs);
    fcntl(channel->fd, F_SETFL, O_NONBLOCK);
    cq = ibv_create_cq(id->verbs, completions, nullptr, channel, 0);
    mr = ibv_reg_mr(pd, memory, kBytes, kWritable | IBV_ACCESS_RELAXED_ORDERING);
    ibv_qp_init_attr wanted{
        .send_cq = cq, .recv_cq = cq, .cap = {2, 2, 1, 1, inline_bytes}, .qp_type = IBV_QPT_RC};
    return rdma_create_qp(id, pd, &wanted);
  }
  uint64_t address() const { return reinterpret_cast<uintptr_t>(memory); }
  void receive(uint32_t length = 32) const {
    ibv_sge into{address() + kBytes - length, length, mr->lkey};
    ibv_recv_wr request{.wr_id = 7, .sg_list = &into, .num_sge = 1};
    ibv_post_recv(id->qp, &request, nullptr);
  }
  void post(ibv_send_wr request) const { ibv_post_send(id->qp, &request, nullptr); }
  ibv_wc completion() const {
    ibv_wc result{};
    while (ibv_poll_cq(cq, 1, &result) == 0) std::this_thread::yield();
    return result;
  }
  bool notified() const {
    ibv_cq* from = nullptr;
    void* context = nullptr;
    return ibv_get_cq_event(channel, &from, &context) == 0;
  }
  void destroy() const {
    rdma_destroy_qp(id);
    ibv_destroy_cq(cq);
    ibv_destroy_comp_channel(channel);
    ibv_dereg_mr(mr);
    ibv_dealloc_pd(pd);
    rdma_destroy_id(id);
    munmap(memory, kBytes);
  }
};

// A client that has resolved a listening server.
struct Route {
  End client;
  End server;
  rdma_cm_id* listener = nullptr;

  Route() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    rdma_create_id(server.events, &listener, nullptr, RDMA_PS_TCP);
    rdma_bind_addr(listener, reinterpret_cast<sockaddr*>(&address));
    rdma_listen(listener, 1);
    rdma_create_id(client.events, &client.id, nullptr, RDMA_PS_TCP);
    rdma_resolve_addr(client.id, nullptr, &listener->route.addr.src_addr, 1);
    expect_event(client.events, RDMA_CM_EVENT_ADDR_RESOLVED);
    rdma_resolve_route(client.id, 1);
    expect_event(client.events, RDMA_CM_EVENT_ROUTE_RESOLVED);
  }
};

struct Link : Route {
  std::string ticket;

  explicit Link(int completions = 4, const std::string& offered = "ticket") {
    client.build(completions);
    rdma_conn_param parameters{offered.data(), static_cast<uint8_t>(offered.size()), 1, 1};
    rdma_connect(client.id, &parameters);
    const Seen request = expect_event(server.events, RDMA_CM_EVENT_CONNECT_REQUEST);
    server.id = request.id;
    ticket = request.private_data;
    server.build(completions);
    rdma_accept(server.id, nullptr);
    expect_event(client.events, RDMA_CM_EVENT_ESTABLISHED);
    expect_event(server.events, RDMA_CM_EVENT_ESTABLISHED);
  }

  // A correct request of the client's, for a test to spoil.
  ibv_send_wr request(ibv_wr_opcode opcode, uint32_t length = 32, unsigned flags = IBV_SEND_SIGNALED) {
    client.entry = {client.address(), length, client.mr->lkey};
    ibv_send_wr result{.sg_list = &client.entry, .num_sge = 1, .opcode = opcode, .send_flags = flags};
    result.wr.rdma = {server.address(), server.mr->rkey};
    return result;
  }
  void write_to(uint64_t address, uint32_t rkey) {
    ibv_send_wr write = request(IBV_WR_RDMA_WRITE);
    write.wr.rdma = {address, rkey};
    client.post(write);
  }
  void send() {
    server.receive();
    client.post(request(IBV_WR_SEND));
  }
  void destroy() {
    client.destroy();
    server.destroy();
    rdma_destroy_id(listener);
    rdma_destroy_event_channel(client.events);
    rdma_destroy_event_channel(server.events);
  }
};

TEST(SimulatedVerbs, AWriteIsVisibleOnceTheSendAfterItCompletes) {
  Link link;
  EXPECT_EQ(link.ticket, "ticket" + std::string(50, '\0'));
  std::memset(link.client.memory, 'x', 1 << 20);
  link.client.post(link.request(IBV_WR_RDMA_WRITE, 1 << 20));
  link.send();
  EXPECT_EQ(link.server.completion().byte_len, 32U);
  EXPECT_EQ(std::memcmp(link.client.memory, link.server.memory, 1 << 20), 0);
  EXPECT_EQ(link.client.completion().opcode, IBV_WC_RDMA_WRITE);
  EXPECT_EQ(link.client.completion().opcode, IBV_WC_SEND);
  link.destroy();
}

TEST(SimulatedVerbs, NotificationIsOneShot) {
  Link link;
  ibv_req_notify_cq(link.server.cq, 0);
  for (const bool armed : {true, false}) {
    link.send();
    link.server.completion();
    EXPECT_EQ(link.server.notified(), armed);
  }
  ibv_ack_cq_events(link.server.cq, 1);
  link.destroy();
}

TEST(SimulatedVerbs, OnlyTheOwnDisconnectFlushesAndAFlushHasNoOpcode) {
  Link link;
  link.server.receive();
  rdma_disconnect(link.client.id);
  expect_event(link.server.events, RDMA_CM_EVENT_DISCONNECTED);
  ibv_wc flushed{};
  EXPECT_EQ(ibv_poll_cq(link.server.cq, 1, &flushed), 0);
  rdma_disconnect(link.server.id);
  flushed = link.server.completion();
  EXPECT_EQ(flushed.status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(flushed.wr_id, 7U);
  EXPECT_NE(flushed.opcode, IBV_WC_RECV);
  link.destroy();
}

// Each of these runs in a process of its own, since it leaves objects behind or needs its own settings.
void expect_in_new_process(const char* settings, const std::function<bool()>& holds) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  setenv("FRAMEWIRE_SIM_VERBS", settings, 1);
  EXPECT_EXIT(_exit(holds() ? 0 : 1), testing::ExitedWithCode(0), "");
  unsetenv("FRAMEWIRE_SIM_VERBS");
}

TEST(SimulatedVerbs, GrantsNoMoreThan48BytesInline) {
  expect_in_new_process("", [] { return Route().client.build(4, 64) == -1 && errno == EINVAL; });
}

TEST(SimulatedVerbs, QueuesCountAsLockedMemory) {
  const std::string region_and_completions = "memlock=" + std::to_string(kBytes + 4 * 64);
  expect_in_new_process(region_and_completions.c_str(), [] {
    Route route;
    return route.client.build(4) == -1 && errno == ENOMEM && route.client.mr;
  });
}

TEST(SimulatedVerbs, ReadsASourceLongAfterItIsPosted) {
  expect_in_new_process("", [] {
    // A WRITE lingers for a millisecond, which a busy host may take from this thread.
    Link link;
    for (char round = 1; round < 100; ++round) {
      link.client.post(link.request(IBV_WR_RDMA_WRITE));
      link.client.memory[0] = round;
      link.client.completion();
      if (link.server.memory[0] == round) return true;
    }
    return false;
  });
}

struct Mistake {
  const char* name;
  const char* rule;
  std::function<void(Link&)> make;
};

void PrintTo(const Mistake& mistake, std::ostream* out) {
  *out << mistake.name;
}

const std::array kMistakes = std::to_array<Mistake>({
    {"NeverSignalling", "send slot is free only", [](Link& link) {
       for (int i = 0; i < 3; ++i) link.client.post(link.request(IBV_WR_RDMA_WRITE, 32, 0));
     }},
    {"PostingBeforePolling", "send slot is free only", [](Link& link) {
       for (int i = 0; i < 3; ++i) {
         link.send();
         link.server.completion();
       }
     }},
    {"UnsignalledPayload", "payload is signalled", [](Link& link) { link.client.post(link.request(IBV_WR_RDMA_WRITE, 4096, 0)); }},
    {"ReadIntoLocalOnlyMemory", "registered with the access", [](Link& link) {
       link.client.mr = ibv_reg_mr(link.client.pd, link.client.memory, 64, IBV_ACCESS_LOCAL_WRITE);
       link.client.post(link.request(IBV_WR_RDMA_READ));
     }},
    {"ServerFirst", "speaks first", [](Link& link) { link.server.post({.opcode = IBV_WR_SEND}); }},
    {"TooMuchInline", "inline data fits", [](Link& link) { link.client.post(link.request(IBV_WR_SEND, 17, IBV_SEND_INLINE)); }},
    {"ImmediateData", "no immediate data", [](Link& link) { link.client.post(link.request(IBV_WR_RDMA_WRITE_WITH_IMM)); }},
    {"HugeMessage", "8 MiB", [](Link& link) { link.client.post(link.request(IBV_WR_RDMA_WRITE, kBytes)); }},
    {"NoReceive", "receive is posted", [](Link& link) { link.client.post(link.request(IBV_WR_SEND)); }},
    {"SmallReceive", "fits the receive", [](Link& link) {
       link.server.receive(31);
       link.client.post(link.request(IBV_WR_SEND));
     }},
    {"TooManyReceives", "receive queue never overflows", [](Link& link) {
       for (int i = 0; i < 3; ++i) link.server.receive();
     }},
    {"LongPrivateData", "at most 56", [](Link&) { Link(4, std::string(57, 'x')); }},
    {"RkeyAsLkey", "an lkey names", [](Link& link) {
       const ibv_send_wr send = link.request(IBV_WR_SEND);
       link.client.entry.lkey = link.client.mr->rkey;
       link.client.post(send);
     }},
    {"LkeyAsRkey", "an rkey names", [](Link& link) { link.write_to(link.server.address(), link.server.mr->lkey); }},
    {"ForeignDomain", "own protection domain", [](Link& link) { link.write_to(link.client.address(), link.client.mr->rkey); }},
    {"PastTheEnd", "within the bounds", [](Link& link) { link.write_to(link.server.address() + kBytes - 31, link.server.mr->rkey); }},
    {"WriteToReadOnly", "registered with the access", [](Link& link) {
       link.write_to(link.server.address(), ibv_reg_mr(link.server.pd, link.server.memory, 64, 0)->rkey);
     }},
    {"RemoteWriteAlone", "needs LOCAL_WRITE", [](Link& link) { ibv_reg_mr(link.client.pd, link.client.memory, 64, IBV_ACCESS_REMOTE_WRITE); }},
    {"Overrun", "never overruns", [](Link&) {
       const Link small(1);
       small.client.receive();
       small.client.receive();
       rdma_disconnect(small.client.id);
     }},
    {"LateTos", "TOS is set before", [](Link&) {
       uint8_t tos = 0;
       rdma_set_option(Route().client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &tos, 1);
     }},
    {"WideOption", "exact size", [](Link& link) {
       int timeout = 0;
       rdma_set_option(link.client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
     }},
    {"QueueFirst", "queue outlives", [](Link& link) { ibv_destroy_cq(link.client.cq); }},
    {"ChannelFirst", "completion channel outlives", [](Link& link) { ibv_destroy_comp_channel(link.client.channel); }},
    {"DomainFirst", "domain outlives", [](Link& link) { ibv_dealloc_pd(link.client.pd); }},
    {"IdFirst", "id outlives", [](Link& link) { rdma_destroy_id(link.client.id); }},
    {"EventChannelFirst", "event channel outlives", [](Link& link) { rdma_destroy_event_channel(link.client.events); }},
    {"RegionFirst", "region outlives", [](Link& link) {
       link.client.receive();
       ibv_dereg_mr(link.client.mr);
     }},
    {"MemoryFirst", "stays mapped", [](Link& link) {
       munmap(link.client.memory, kBytes);
       ibv_dereg_mr(link.client.mr);
     }},
    {"UnacknowledgedCompletionEvent", "completion events are acknowledged", [](Link& link) {
       ibv_req_notify_cq(link.server.cq, 0);
       link.send();
       while (!link.server.notified()) std::this_thread::yield();
       link.destroy();
     }},
    {"UnacknowledgedConnectionEvent", "id's events are acknowledged", [](Link& link) {
       rdma_disconnect(link.client.id);
       rdma_cm_event* event = nullptr;
       rdma_get_cm_event(link.client.events, &event);
       link.destroy();
     }},
});

class SimulatedVerbsRule : public testing::TestWithParam<Mistake> {};

TEST_P(SimulatedVerbsRule, Fires) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto make = [] {
    Link link;
    GetParam().make(link);
    std::this_thread::sleep_for(std::chrono::seconds(5));  // Some rules are checked by the peer's card.
  };
  EXPECT_DEATH(make(), std::string("rule broken.*") + GetParam().rule);
}

INSTANTIATE_TEST_SUITE_P(Every, SimulatedVerbsRule, testing::ValuesIn(kMistakes));

}  // namespace
