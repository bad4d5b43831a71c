package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"epilogue.dev/epilogue"
)

// deleteKeys deletes the namespace's keys, through allow.tcp.
func deleteKeys(target epilogue.Target, config Config) (string, error) {
	client := redis.NewClient(&redis.Options{Addr: config.Redis, Dialer: epilogue.DialContext})
	defer client.Close()
	ctx, count := context.Background(), 0
	keys := client.Scan(ctx, 0, target.Namespace+":*", 100).Iterator()
	for ; keys.Next(ctx); count++ {
		if err := client.Del(ctx, keys.Val()).Err(); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("deleted %d keys", count), keys.Err()
}

// outwaitRedis asks for something that never comes.
func outwaitRedis(_ epilogue.Target, config Config) (string, error) {
	options := redis.Options{Addr: config.Redis, Dialer: epilogue.DialContext, ReadTimeout: 350 * time.Millisecond, MaxRetries: -1}
	err := redis.NewClient(&options).Do(context.Background(), "BLPOP", "nothing", 0).Err()
	if os.IsTimeout(err) {
		return "gave up", nil
	}
	return "", epilogue.Stalled("this is no time-out: %v", err)
}

// readInBackground reads on one goroutine before another has written, as the clients of message queues do.
func readInBackground(_ epilogue.Target, config Config) (string, error) {
	connection, err := epilogue.DialContext(context.Background(), "tcp", config.Redis)
	if err != nil {
		return "", err
	}
	defer connection.Close()
	time.AfterFunc(10*time.Millisecond, func() { fmt.Fprint(connection, "PING\r\n") })
	return bufio.NewReader(connection).ReadString('\r')
}
