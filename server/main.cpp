// framewired: the command line.
#include <CLI/CLI.hpp>
#include <csignal>

#include "base/signals.h"
#include "base/text.h"
#include "server/init.h"
#include "server/service.h"

namespace fw {
namespace {

void serve(const std::string& config_file) {
  std::stop_source stop;
  const SignalWatcher signals({SIGINT, SIGTERM}, [&](int /*signal*/) { stop.request_stop(); });
  run_service(Config::load(config_file), stop.get_token());
}

void print_next_steps(const Config& config) {
  const std::string folder = printable(config.folder.native());
  fmt::print(
      "Start the service with:\n  framewired --config {}\nCopy {} to ~/.config/framewire/client.key on each "
      "sending host, and keep it private.\n",
      join_path(folder, kConfigFile), join_path(folder, kClientKeyFile));
}

void run(int count, char** arguments) {
  CLI::App app("Receives film frame sequences over RDMA or TCP.", "framewired");
  app.set_version_flag("--version", "framewired " FRAMEWIRE_VERSION);
  std::string config_file;
  app.add_option("--config", config_file, "Run the service with these settings")->type_name("FILE");

  Config fresh;
  std::vector<std::string> volumes;
  CLI::App* init = app.add_subcommand("init", "Write the settings and a first key for a new service");
  init->add_option("DIR", fresh.folder, "The folder for settings, keys and the ledger, on a local disk")
      ->required();
  init->add_option("--volume", volumes, "A folder that clients may write to; repeat for more")
      ->type_name("NAME=PATH")
      ->required()
      ->allow_extra_args(false);
  init->add_option("--listen", fresh.listen, "The address to listen on (default: all)")->type_name("ADDR");
  init->add_option("--port", fresh.port, "For commands and TCP lanes; RDMA takes the next")
      ->check(CLI::Range(1, UINT16_MAX - 1))
      ->capture_default_str();
  init->add_option("--metrics", fresh.metrics, "Where to serve /metrics, or 'off'")
      ->type_name("ADDR:PORT")
      ->capture_default_str();
  init->add_flag("--allow-unencrypted", fresh.allow_unencrypted, "Let clients use --no-encrypt");

  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return;
  } catch (const CLI::ParseError& error) {
    fail(Kind::usage, "{} (see --help)", error.what());
  }
  if (init->parsed()) {
    initialise(fresh, volumes);
    return print_next_steps(fresh);
  }
  if (config_file.empty())
    fail(Kind::usage, "give --config FILE, or make one with 'framewired init' (see --help)");
  serve(config_file);
}

}  // namespace
}  // namespace fw

int main(int count, char** arguments) {
  try {
    fw::run(count, arguments);
    return 0;
  } catch (const std::exception& exception) {
    std::fprintf(stderr, "framewired: %s\n", fw::printable(exception.what()).c_str());
    return fw::exit_status(fw::as_error(exception).kind());
  }
}
