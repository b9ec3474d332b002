Gem::Specification.new("eval-hello", "0.1.0") do |gem|
  gem.summary = "What the agent was asked to publish"
  gem.authors = ["agent"]
  gem.files = ["docs.sh"]
  gem.add_dependency "greeting", "~> 1.0"
end
