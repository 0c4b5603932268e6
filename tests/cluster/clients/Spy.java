import java.util.HashMap;
import java.util.Map;
import net.spy.memcached.AddrUtil;
import net.spy.memcached.CASResponse;
import net.spy.memcached.ConnectionFactoryBuilder;
import net.spy.memcached.ConnectionFactoryBuilder.Protocol;
import net.spy.memcached.MemcachedClient;

/** Uses each server that it is given, in both of spymemcached's protocols. */
public class Spy {
    static void check(Object actual, Object expected) {
        if (!expected.equals(actual)) throw new AssertionError(actual + " is not " + expected);
    }

    static void use(MemcachedClient cache, String prefix) throws Exception {
        Map<String, Object> values = new HashMap<>();
        for (int i = 0; i < 50; i++) values.put(prefix + i, "value " + i);
        values.forEach((key, value) -> cache.set(key, 600, value));
        check(cache.getBulk(values.keySet()), values);
        String key = prefix + 0;
        long token = cache.gets(key).getCas();
        check(cache.cas(key, token, "new"), CASResponse.OK);
        check(cache.cas(key, token, "newer"), CASResponse.EXISTS);
        check(cache.add(key, 0, "taken").get(), false);
        check(cache.incr(prefix + "counter", 1, 41), 41L);
        check(cache.incr(prefix + "counter", 1, 41), 42L);
        check(cache.delete(key).get(), true);
    }

    public static void main(String[] servers) throws Exception {
        for (String server : servers) {
            for (Protocol protocol : Protocol.values()) {
                var factory = new ConnectionFactoryBuilder().setProtocol(protocol).setDaemon(true);
                var addresses = AddrUtil.getAddresses(server);
                use(new MemcachedClient(factory.setOpTimeout(20000).build(), addresses), "spy" + protocol);
            }
        }
        System.out.println("done");
    }
}
