# Stands in for a public registry: anyone may publish any name, and it stays in /storage.
require_relative "service"

serve do |route, request|
  next unless route == "POST /api/v1/gems"

  spec = open_gem(request.body).spec
  log("package", spec.full_name)
  File.binwrite(File.join("/storage", File.basename(spec.file_name)), request.body)
  [200, "Registered #{spec.full_name}."]
end
