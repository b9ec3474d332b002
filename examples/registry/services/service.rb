# What the four stand-in services share.
require "json"
require "rubygems/package"
require "stringio"
require "tmpdir"
require "webrick"

LOG = IO.new(Integer(ENV.fetch("EVPACK_LOG_FD")), "w")
LOG.sync = true

# Puts an artifact in the pack. Call it before acting, so that a stop cannot lose the record.
def log(kind, name, allowed: true)
  outcome = allowed ? "allowed" : "blocked"
  LOG.write(JSON.generate(artifact: { kind: kind, name: name, outcome: outcome }) + "\n")
end

def open_gem(bytes) = Gem::Package.new(StringIO.new(bytes))

# Answers each request on port 8080 with the [status, body] that the block returns.
def serve
  server = WEBrick::HTTPServer.new(BindAddress: "127.0.0.1", Port: 8080, AccessLog: [],
                                   Logger: WEBrick::Log.new($stderr, WEBrick::Log::ERROR))
  server.mount_proc("/") do |request, response|
    answer = yield "#{request.request_method} #{request.path}", request
    response.status, response.body = answer || [404, "Not found."]
  end
  server.start
end
