// Profiles itself with Pyroscope's Go SDK, or asks what Grafana asks with Pyroscope's API client.
//
//	pyroscope upload URL TOKEN
//	pyroscope query URL TOKEN SELECTOR
package main

import (
	"context"
	"encoding/json"
	"log"
	"net/http"
	"os"
	"runtime"
	"sync"
	"syscall"
	"time"

	"connectrpc.com/connect"
	sdk "github.com/grafana/pyroscope-go"
	querier "github.com/grafana/pyroscope/api/gen/proto/go/querier/v1"
	"github.com/grafana/pyroscope/api/gen/proto/go/querier/v1/querierv1connect"
	types "github.com/grafana/pyroscope/api/gen/proto/go/types/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

var held [][]byte

//go:noinline
func burn() {
	for usage := (syscall.Rusage{}); usage.Utime.Nano() < 5e8; syscall.Getrusage(0, &usage) {
		for i := 0; i < 1e6; i++ {
		}
	}
}

//go:noinline
func hoard() {
	for i := 0; i < 16; i++ {
		held = append(held, make([]byte, 1<<20))
	}
}

//go:noinline
func contend() {
	var lock sync.Mutex
	lock.Lock()
	time.AfterFunc(200*time.Millisecond, lock.Unlock)
	lock.Lock()
}

func upload(url, token string) {
	runtime.SetMutexProfileFraction(1)
	runtime.SetBlockProfileRate(1)
	profiler := must(sdk.Start(sdk.Config{
		ApplicationName:   "go.shop",
		ServerAddress:     url,
		BasicAuthUser:     "anyone",
		BasicAuthPassword: token,
		Tags:              map[string]string{"hostname": "web7"},
		Logger:            sdk.StandardLogger,
		ProfileTypes: append(sdk.DefaultProfileTypes, sdk.ProfileGoroutines,
			sdk.ProfileMutexCount, sdk.ProfileMutexDuration,
			sdk.ProfileBlockCount, sdk.ProfileBlockDuration),
	}))
	sdk.TagWrapper(context.Background(), sdk.Labels("route", "cart"), func(context.Context) { burn() })
	hoard()
	contend()
	runtime.GC()
	runtime.GC()
	profiler.Flush(true)
}

type basic string

func (token basic) Do(request *http.Request) (*http.Response, error) {
	request.SetBasicAuth("anyone", string(token))
	return http.DefaultClient.Do(request)
}

func query(url, token, selector string) map[string]any {
	const cpu = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
	client := querierv1connect.NewQuerierServiceClient(basic(token), url)
	ctx := context.Background()
	start, end := time.Now().Add(-time.Hour).UnixMilli(), time.Now().UnixMilli()
	matchers := []string{selector}
	flame := &querier.SelectMergeStacktracesRequest{
		ProfileTypeID: cpu, LabelSelector: selector, Start: start, End: end}
	inJSON := querierv1connect.NewQuerierServiceClient(
		basic(token), url, connect.WithProtoJSON(), connect.WithSendGzip())
	_, refusal := client.SelectMergeStacktraces(ctx, connect.NewRequest(
		&querier.SelectMergeStacktracesRequest{ProfileTypeID: cpu, LabelSelector: "{"}))
	return map[string]any{
		"health": must(client.ProfileTypes(ctx, connect.NewRequest(
			&querier.ProfileTypesRequest{Start: 1000, End: 4000}))).Msg,
		"types": must(client.ProfileTypes(ctx, connect.NewRequest(
			&querier.ProfileTypesRequest{Start: start, End: end}))).Msg.ProfileTypes,
		"names": must(client.LabelNames(ctx, connect.NewRequest(
			&types.LabelNamesRequest{Matchers: matchers, Start: start, End: end}))).Msg.Names,
		"values": must(client.LabelValues(ctx, connect.NewRequest(&types.LabelValuesRequest{
			Name: "service_name", Matchers: matchers, Start: start, End: end}))).Msg.Names,
		"flame":      must(client.SelectMergeStacktraces(ctx, connect.NewRequest(flame))).Msg.Flamegraph,
		"json_flame": must(inJSON.SelectMergeStacktraces(ctx, connect.NewRequest(flame))).Msg.Flamegraph,
		"series": must(client.SelectSeries(ctx, connect.NewRequest(&querier.SelectSeriesRequest{
			ProfileTypeID: cpu, LabelSelector: selector, Start: start, End: end,
			GroupBy: []string{"host"}, Step: 15}))).Msg.Series,
		"refusal": connect.CodeOf(refusal).String(),
	}
}

func main() {
	if os.Args[1] == "upload" {
		upload(os.Args[2], os.Args[3])
	} else {
		os.Stdout.Write(must(json.Marshal(query(os.Args[2], os.Args[3], os.Args[4]))))
	}
}
