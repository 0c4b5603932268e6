// Page views with gomemcache. See test_one_address.py for the input and output.
package main

import (
	"fmt"
	"os"

	"github.com/bradfitz/gomemcache/memcache"
)

func view(cache *memcache.Client, key, stamp string) (string, error) {
	seen := "none"
	item, err := cache.Get(key)
	if err == nil {
		seen = string(item.Value)
	} else if err != memcache.ErrCacheMiss {
		return "", err
	}
	if stamp != "none" {
		return seen, cache.Set(&memcache.Item{Key: key, Value: []byte(stamp)})
	}
	if err = cache.Delete(key); err == memcache.ErrCacheMiss {
		err = nil
	}
	return seen, err
}

func main() {
	cache := memcache.New(os.Args[1])
	var user, stamp string
	for {
		if _, err := fmt.Scan(&user, &stamp); err != nil {
			return
		}
		if seen, err := view(cache, "go-"+user, stamp); err != nil {
			fmt.Printf("failed %q\n", err)
		} else {
			fmt.Println("saw", seen)
		}
	}
}
