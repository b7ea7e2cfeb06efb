package metrics

// CollectStatus lets a test scrape a status that it has made up.
var CollectStatus = collectStatus
