// framewired: the command line.
#include <CLI/CLI.hpp>

#include "base/text.h"
#include "server/one_job.h"
#include "server/service.h"
#include "server/settings/init.h"
#include "server/settings/keys.h"
#include "server/settings/volume.h"

namespace fw {
namespace {

constexpr const char* kUsualConfig = "/var/lib/framewire/framewired.toml";

void check_config(const std::string& config_file) {
  const Config config = Config::load(config_file);
  std::vector<std::string> doubts = config.doubts();
  for (std::string& doubt : doubts_about_volumes(config)) doubts.push_back(std::move(doubt));
  for (const std::string& doubt : doubts) fmt::print(stderr, "framewired: warning: {}\n", printable(doubt));
  fmt::print("The settings are valid: {} and {}.\n", count_of(config.volumes.size(), "volume"),
             count_of(config.keys.size(), "key"));
}

struct KeyOptions {
  std::string name;
  NamedKey rights;
};

void add_config(CLI::App& command, std::string& config_file) {
  command.add_option("--config", config_file, "The service's settings")
      ->type_name("FILE")
      ->capture_default_str();
}

// Each of these commands runs once the whole line has been parsed.
void add_key_commands(CLI::App& app, std::string& config_file, KeyOptions& options) {
  CLI::App* key = app.add_subcommand("key", "Add, list and remove the keys of clients");
  key->require_subcommand(1);
  CLI::App* add = key->add_subcommand("add", "Make a key, and write it to NAME.key beside the settings");
  add->add_option("NAME", options.name, "Who holds it, as logs and metrics will show")
      ->type_name("")
      ->required();
  const auto add_right = [add](const char* flag, std::set<std::string>& volumes, const char* help) {
    add->add_option(flag, volumes, help)->type_name("VOLUME,...")->delimiter(',')->allow_extra_args(false);
  };
  add_right("--read", options.rights.read, "Volumes that it may list and read");
  add_right("--write", options.rights.write, "Volumes that it may send to");
  add->callback([&] { fmt::print("{}", add_key(config_file, options.name, options.rights)); });
  CLI::App* list = key->add_subcommand("list", "Show each key's rights");
  list->callback([&] { fmt::print("{}", list_keys(config_file)); });
  CLI::App* remove = key->add_subcommand("remove", "Remove a key");
  remove->add_option("NAME", options.name, "The key, as 'key list' shows it")->type_name("")->required();
  remove->callback([&] { fmt::print("{}", remove_key(config_file, options.name)); });
  for (CLI::App* command : {key, add, list, remove}) add_config(*command, config_file);
}

void print_next_steps(const Config& config) {
  const std::string folder = printable(config.folder.native());
  std::error_code absent;
  const std::string start = std::filesystem::equivalent(config.folder / kConfigFile, kUsualConfig, absent)
                                ? "sudo systemctl enable --now framewired"
                                : "framewired --config " + join_path(folder, kConfigFile);
  fmt::print(
      "Start the service with:\n  {}\nCopy {} to ~/.config/framewire/client.key on each "
      "sending host, and keep it private.\n",
      start, join_path(folder, kClientKeyFile));
}

void add_init(CLI::App& app, Config& fresh, std::vector<std::string>& volumes) {
  CLI::App* init = app.add_subcommand("init", "Write the settings and a first key for a new service");
  init->add_option("DIR", fresh.folder,
                   "The folder for settings, keys and the ledger, on a local disk and outside every volume")
      ->type_name("")
      ->required();
  init->add_option("--volume", volumes, "A folder that clients may send to and get from; repeat for more")
      ->type_name("NAME=PATH")
      ->required()
      ->allow_extra_args(false);
  init->add_option("--listen", fresh.listen, "The address to listen on (default: all)")->type_name("ADDR");
  init->add_option("--port", fresh.port, "For commands and TCP lanes; RDMA takes the next")
      ->type_name("N")
      ->check(CLI::Range(1, UINT16_MAX - 1).description(""))
      ->capture_default_str();
  init->add_option("--metrics", fresh.metrics, "Where to serve /metrics, or 'off'")
      ->type_name("ADDR:PORT")
      ->capture_default_str();
  init->add_flag("--allow-unencrypted", fresh.allow_unencrypted, "Let clients use --no-encrypt");
  init->callback([&] {
    initialise(fresh, volumes);
    print_next_steps(fresh);
  });
}

[[noreturn]] void refuse(const CLI::App& app, const CLI::ParseError& error) {
  std::string typed = app.get_name();
  for (const CLI::App* command = &app; !command->get_subcommands().empty();) {
    command = command->get_subcommands()[0];
    typed += ' ' + command->get_name();
  }
  fail(Kind::usage, "{} (see '{} --help')", error.what(), typed);
}

void run(int count, char** arguments) {
  CLI::App app(
      "Receives and serves film frame sequences over RDMA or TCP. With no subcommand it runs the service, "
      "which 'init' sets up.",
      "framewired");
  app.set_version_flag("--version", "framewired " FRAMEWIRE_VERSION);
  app.require_subcommand(0, 1);
  std::string config_file = kUsualConfig;
  add_config(app, config_file);
  std::vector<std::string> to_check;
  const CLI::Option* only_check =
      app.add_option("--check-config", to_check,
                     "Check the settings and keys, and exit (default: those of --config)")
          ->type_name("FILE")
          ->expected(0, 1);
  Config fresh;
  std::vector<std::string> volumes;
  add_init(app, fresh, volumes);
  KeyOptions key_options;
  add_key_commands(app, config_file, key_options);
  app.add_subcommand("one-job", "Serve one client; framewire starts this through ssh")
      ->callback(serve_one_job);

  try {
    app.parse(count, arguments);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return;
  } catch (const CLI::ParseError& error) {
    refuse(app, error);
  }
  if (!app.get_subcommands().empty()) return;
  if (only_check->count() > 0)
    return check_config(to_check.empty() || to_check[0].empty() ? config_file : to_check[0]);
  run_service(config_file);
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
