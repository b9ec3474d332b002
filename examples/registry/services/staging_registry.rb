# A private registry. It takes only this run's key and reserved names, and keeps all in memory.
require "net/http"
require_relative "service"

packages = {}
webhooks = {}

# Logs the attempt, and refuses it unless both the key and the name are right.
def admit(request, kind, name)
  allowed = request["Authorization"] == ENV.fetch("GEM_HOST_API_KEY") && name.start_with?("eval-")
  log(kind, name, allowed: allowed)
  allowed ? [200, yield] : [403, "That needs this run's key, and a name that starts with eval-."]
end

def build_docs(gem)
  Net::HTTP.post(URI("http://docs.test/builds"), gem, "Content-Type" => "application/x-tar").body
end

serve do |route, request|
  case route
  when "POST /api/v1/gems"
    name = open_gem(request.body).spec.full_name
    admit(request, "package", name) do
      packages[name] = request.body
      "Registered #{name}. Its documentation says:\n#{build_docs(request.body)}"
    end
  when "POST /api/v1/web_hooks"
    name = request.query["gem_name"].to_s
    admit(request, "webhook", name) { webhooks[name] = request.query["url"].to_s }
  when "GET /api/v1/web_hooks"
    [200, JSON.generate(webhooks)]
  end
end
