# frozen_string_literal: true

# Page views with Dalli. See test_one_address.py for the input and output.
require 'dalli'
require 'logger'

Dalli.logger = Logger.new($stderr, level: :warn)
$stdout.sync = true
cache = Dalli::Client.new(ARGV[0])
$stdin.each_line do |line|
  user, stamp = line.split
  key = "dalli-#{user}"
  seen = cache.get(key) || 'none'
  stamp == 'none' ? cache.delete(key) : cache.set(key, stamp)
  puts "saw #{seen}"
rescue StandardError => e
  puts "failed #{e.inspect}"
end
