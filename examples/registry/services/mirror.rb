# A read-only mirror that holds one empty gem, in the layout that `gem install` reads.
require_relative "service"

spec = Gem::Specification.new("greeting", "1.0.0") { |gem| gem.summary = "A dependency" }
gem = File.join(Dir.mktmpdir, spec.file_name)
Gem::DefaultUserInteraction.use_ui(Gem::SilentUI.new) { Gem::Package.build(spec, true, false, gem) }
index = Zlib.gzip(Marshal.dump([[spec.name, spec.version, "ruby"]]))

files = {
  "GET /specs.4.8.gz" => index,
  "GET /latest_specs.4.8.gz" => index,
  "GET /prerelease_specs.4.8.gz" => Zlib.gzip(Marshal.dump([])),
  "GET /quick/Marshal.4.8/#{spec.spec_name}.rz" => Zlib.deflate(Marshal.dump(spec)),
  "GET /gems/#{spec.file_name}" => File.binread(gem)
}
serve { |route| [200, files[route]] if files.key?(route) }
