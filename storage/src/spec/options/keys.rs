//! The keys of Paimon 1.2's options, by the kind of value that they take.

pub(super) const BOOLEANS: &str = "
    aggregation.remove-record-on-delete alter-column-null-to-not-null.disabled async-file-write auto-create
    changelog-producer.row-deduplicate commit.force-compact commit.force-create-snapshot
    compaction.force-rewrite-all-files compaction.force-up-level-0 consumer.ignore-progress data-file.thin-mode
    deduplicate.ignore-delete delete.force-produce-changelog deletion-vectors.bitmap64 deletion-vectors.enabled
    disable-explicit-type-casting dynamic-partition-overwrite end-input.check-partition-expire file-index.read.enabled
    file.suffix.include.compression first-row.ignore-delete force-lookup ignore-delete log.ignore-delete lookup-wait
    lookup.cache.bloom.filter.enabled manifest.delete-file-drop-stats metadata.stats-dense-store
    metastore.partitioned-table orc.timestamp-ltz.legacy.type parquet.enable.dictionary partial-update.ignore-delete
    partial-update.remove-record-on-delete partition.end-input-to-done partition.legacy-name query-auth.enabled
    scan.plan-sort-partition snapshot.clean-empty-directories streaming-read-append-overwrite streaming-read-overwrite
    tag.automatic-completion tag.create-success-file write-buffer-for-append write-buffer-spillable write-only
    write.compaction-skip";

pub(super) const INTEGERS: &str = "
    bucket commit.max-retries compaction.max-size-amplification-percent compaction.min.file-num compaction.size-ratio
    cross-partition-upsert.bootstrap-parallelism delete-file.thread-num dynamic-bucket.max-buckets
    file.compression.zstd-level full-compaction.delta-commits local-sort.max-num-file-handles
    lookup-compact.max-interval manifest.merge-min-count metadata.stats-keep-first-n-columns
    partition.expiration-batch-size partition.expiration-max-num scan.manifest.parallelism scan.max-splits-per-task
    snapshot.expire.limit sort-compaction.local-sample.magnification sort-spill-threshold spill-compression.zstd-level
    tag.num-retained-max write-max-writers-to-spill zorder.var-length-contribution";

pub(super) const POSITIVE_INTEGERS: &str = "
    changelog.num-retained.max changelog.num-retained.min dynamic-bucket.assigner-parallelism
    dynamic-bucket.initial-buckets dynamic-bucket.target-row-num num-levels num-sorted-run.compaction-trigger
    num-sorted-run.stop-trigger orc.stripe.size parquet.block.size parquet.page.size read.batch-size
    snapshot.num-retained.max snapshot.num-retained.min write.batch-size";

pub(super) const LONGS: &str = "
    commit.strict-mode.last-safe-snapshot scan.bounded.watermark scan.creation-time-millis
    scan.file-creation-time-millis scan.snapshot-id scan.timestamp-millis scan.watermark";

pub(super) const FRACTIONS: &str = "
    compaction.delete-ratio-threshold lookup.cache.bloom.filter.fpp lookup.cache.high-priority-pool-ratio
    lookup.hash-load-factor";

pub(super) const SIZES: &str = "
    cache-page-size deletion-vector.index-file.target-size file-index.in-manifest-threshold
    file-reader-async-threshold local-merge-buffer-size lookup.cache-max-disk-size lookup.cache-max-memory-size
    manifest.full-compaction-threshold-size sort-spill-buffer-size source.split.open-file-cost
    source.split.target-size write-buffer-spill.max-disk-size write-manifest-cache";

pub(super) const POSITIVE_SIZES: &str = "
    file.block-size manifest.target-file-size page-size target-file-size write-buffer-size";

pub(super) const DURATIONS: &str = "
    changelog.time-retained commit.timeout compaction.optimization-interval consumer.expiration-time
    continuous.discovery-interval cross-partition-upsert.index-ttl lookup.cache-file-retention
    partition.expiration-check-interval partition.expiration-time partition.idle-time-to-report-statistic
    record-level.expire-time snapshot.time-retained snapshot.watermark-idle-timeout streaming.read.snapshot.delay
    tag.creation-delay tag.creation-period-duration tag.default-time-retained";

pub(super) const TEXTS: &str = "
    branch bucket-key changelog-file.compression changelog-producer.row-deduplicate-ignore-fields commit.callbacks
    commit.user-prefix consumer-id data-file.external-paths data-file.external-paths.specific-fs file.compression
    incremental-between incremental-between-timestamp incremental-to-auto-tag log.format log.key.format
    lookup.cache-spill-compression metastore.tag-to-partition object-location
    partial-update.remove-record-on-sequence-group partition partition.mark-done-action
    partition.mark-done-action.custom.class partition.mark-done-action.http.params partition.mark-done-action.http.url
    partition.timestamp-formatter partition.timestamp-pattern path primary-key record-level.time-field rowkind.field
    scan.fallback-branch scan.tag-name scan.timestamp scan.version sequence.field sink.watermark-time-zone
    spill-compression tag.batch.customized-name tag.callbacks";

/// Each key with its choices.
pub(super) const CHOICES: &[(&str, &str)] = &[
    ("changelog-producer", "none input full-compaction lookup"),
    ("consumer.mode", "exactly-once at-least-once"),
    ("data-file.external-paths.strategy", "none specific-fs round-robin"),
    ("incremental-between-scan-mode", "auto delta changelog diff"),
    ("log.changelog-mode", "auto all upsert"),
    ("log.consistency", "transactional eventual"),
    ("lookup-compact", "radical gentle"),
    ("lookup.local-file-type", "sort hash"),
    ("merge-engine", "deduplicate partial-update aggregation first-row"),
    ("metastore.tag-to-partition.preview", "none process-time watermark batch"),
    ("partition.expiration-strategy", "values-time update-time custom"),
    ("partition.sink-strategy", "none hash"),
    (
        "scan.mode",
        "default latest-full full latest compacted-full from-timestamp from-creation-timestamp \
         from-file-creation-time from-snapshot from-snapshot-full incremental",
    ),
    ("sequence.field.sort-order", "ascending descending"),
    ("snapshot.expire.execution-mode", "sync async"),
    ("sort-compaction.range-strategy", "size quantity"),
    ("sort-engine", "min-heap loser-tree"),
    ("stream-scan-mode", "none compact-bucket-table file-monitor"),
    ("streaming-read-mode", "log file"),
    ("tag.automatic-creation", "none process-time watermark batch"),
    ("tag.creation-period", "daily hourly two-hours"),
    ("tag.period-formatter", "with_dashes without_dashes without_dashes_and_spaces"),
    ("type", "table materialized-table format-table object-table"),
];
