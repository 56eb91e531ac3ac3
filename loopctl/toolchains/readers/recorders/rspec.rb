# Records a run of RSpec, in the form that record.py reads. SPEC_OPTS has RSpec require it.
# It patches the reporter, because a formatter in SPEC_OPTS would replace the project's own.

# Taken out of the environment, so that an RSpec which an example starts is not recorded.
if (folder = ENV.delete("LOOPCTL_RECORDS")) && File.writable?(folder)
  file = File.open(File.join(folder, format("%020.6f-%d.record", Time.now.to_f, Process.pid)), "ab")
  file.sync = true
  write = ->(kind, text) { file.write("#{kind}\t".b + text.to_s.b.tr("\t\r\n", " ") + "\n") }
  write.call("runner", "rspec")
  write.call("directory", Dir.pwd)
  write.call("place", Dir.pwd)
  # A checksum, because the environment's values must not be written down.
  settings = [ARGV, ENV.reject { |name, _| %w[_ SHLVL OLDPWD].include?(name) }.sort].inspect
  checksum = settings.each_byte.reduce(0) { |sum, byte| (sum * 257 + byte) % (2**45 - 55) }
  write.call("settings", checksum)

  outcomes = { example_passed: "passed", example_failed: "failed", example_pending: "skipped" }
  owner, to_run, running = Process.pid, 0, nil
  record = lambda do |event, notice|
    case event
    when :start
      to_run = notice.count
    when :example_started
      # Taken now, since an example with no description gets one from its last matcher.
      group = notice.example.example_group.metadata[:full_description]
      description = notice.example.metadata[:description_args].first
      running = description ? notice.example.full_description : "#{group} (no description)"
      write.call("start", running)
    when *outcomes.keys
      write.call(RSpec.configuration.dry_run? ? "skipped" : outcomes[event], running)
      to_run, running = to_run - 1, nil
    when :dump_summary
      # After `exit` in an example, RSpec still prints a summary, in which that example passes.
      next if running

      notice.errors_outside_of_examples_count.times { write.call("broken", "Outside of examples") }
      write.call("end", to_run.positive? ? "partial" : "complete")
    end
  end

  RSpec::Core::Reporter.prepend(Module.new do
    define_method(:notify) do |event, notice|
      # A spec may fork, or make a reporter of its own.
      main = RSpec.configuration.instance_variable_get(:@reporter)
      record.call(event, notice) if Process.pid == owner && equal?(main)
      super(event, notice)
    end
  end)
end
