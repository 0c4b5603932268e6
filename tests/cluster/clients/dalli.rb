# frozen_string_literal: true

require 'dalli'

def check(actual, expected)
  raise "got #{actual.inspect}, not #{expected.inspect}" unless actual == expected
end

Dalli.logger.level = Logger::ERROR # Dalli 5 warns of its own default serializer
cache = Dalli::Client.new(ARGV[0], namespace: 'dalli', socket_timeout: 20)
values = (1..50).to_h { |number| ["key#{number}", { number: number }] }
cache.multi { values.each { |key, value| cache.set(key, value, 600) } }
check cache.get_multi(*values.keys, 'absent'), values
check cache.add('key1', 'taken'), false
check cache.incr('counter', 1, 600, 41), 41
check cache.incr('counter'), 42
cache.cas('key2') { |value| value.merge(seen: true) }
check cache.get('key2'), { number: 2, seen: true }
check cache.touch('key3', 900), true
check cache.gat('key3', 900), { number: 3 }
cache.multi { values.each_key { |key| cache.delete(key) } }
check cache.get_multi(*values.keys), {}
puts 'done'
