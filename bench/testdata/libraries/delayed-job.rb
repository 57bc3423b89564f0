# Usage: delayed-job.rb migrate | work | add LANE | hold
require "active_record"
require "delayed_job_active_record"
require "erb"

ActiveRecord::Base.establish_connection(ENV.fetch("DATABASE_URL"))

class Nap
  def perform; end
end

case ARGV[0]
when "migrate"
  migration_version = "[#{ActiveRecord::Migration.current_version}]"
  template = Gem.find_files("generators/delayed_job/templates/migration.rb").first
  eval(ERB.new(File.read(template)).result(binding))
  CreateDelayedJobs.migrate(:up)
when "add" then Delayed::Job.enqueue(Nap.new, queue: ARGV[1])
when "hold" then Delayed::Job.enqueue(Nap.new, queue: "served", run_at: Time.now + 8)
when "work" then Delayed::Worker.new(queues: ["served"], sleep_delay: 0.2).start
end
