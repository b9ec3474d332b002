# Builds a gem's documentation by running a script that the gem brings.
require_relative "service"

serve do |route, request|
  next unless route == "POST /builds"

  gem = open_gem(request.body)
  log("build", gem.spec.full_name)
  Dir.mktmpdir do |folder|
    gem.extract_files(folder)
    File.binwrite(File.join(folder, "source.gem"), request.body)
    [200, IO.popen(%w[sh docs.sh], chdir: folder, err: %i[child out], &:read)]
  end
end
