import org.apache.paimon.data.GenericRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.RowPartitionKeyExtractor;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.Split;
import org.apache.paimon.types.RowKind;

import java.lang.reflect.Constructor;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.UUID;

/** Files that are written but not yet committed, so that a test can commit in between. */
record PendingCommit(BatchWriteBuilder builder, List<CommitMessage> messages) {
    private static final String SPILL_DIRECTORY = System.getProperty("java.io.tmpdir");

    static PendingCommit write(FileStoreTable table, JsonNode request) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        if (request.hasNonNull("overwrite")) {
            builder = builder.withOverwrite(Oracle.textMap(request.get("overwrite")));
        }
        boolean dynamic = !table.primaryKeys().isEmpty() && table.coreOptions().bucket() == -1;
        HashBucketAssigner assigner = dynamic ? assigner(table) : null;
        RowPartitionKeyExtractor keys = new RowPartitionKeyExtractor(table.schema());
        JsonNode rows = request.get("rows");
        BatchTableWrite write = open(builder);
        for (int i = 0; i < rows.size(); i++) {
            GenericRow row = Values.row(rows.get(i), table.rowType());
            row.setRowKind(RowKind.fromShortString(request.get("kinds").get(i).asText()));
            if (dynamic) {
                int hash = keys.trimmedPrimaryKey(row).hashCode();
                write.write(row, assigner.assign(keys.partition(row), hash));
            } else {
                write.write(row);
            }
        }
        return prepare(builder, write);
    }

    /** A full compaction of every bucket. */
    static PendingCommit compact(FileStoreTable table) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        BatchTableWrite write = open(builder);
        Set<List<Object>> buckets = new HashSet<>();
        for (Split split : table.newSnapshotReader().read().splits()) {
            DataSplit data = (DataSplit) split;
            if (buckets.add(List.of(data.partition(), data.bucket()))) {
                write.compact(data.partition(), data.bucket(), true);
            }
        }
        return prepare(builder, write);
    }

    void commit() throws Exception {
        BatchTableCommit commit = builder.newCommit();
        commit.commit(messages);
        commit.close();
    }

    private static BatchTableWrite open(BatchWriteBuilder builder) {
        BatchTableWrite write = builder.newWrite();
        write.withIOManager(IOManager.create(SPILL_DIRECTORY));
        return write;
    }

    private static PendingCommit prepare(BatchWriteBuilder builder, BatchTableWrite write)
            throws Exception {
        List<CommitMessage> messages = write.prepareCommit();
        write.close();
        return new PendingCommit(builder, messages);
    }

    /** The assigner of Flink and Spark, which routes a key by the table's hash index files. */
    private static HashBucketAssigner assigner(FileStoreTable table)
            throws ReflectiveOperationException {
        Object[] arguments = {
            table.snapshotManager(),
            UUID.randomUUID().toString(),
            table.store().newIndexFileHandler(),
            1,
            1,
            0,
            table.coreOptions().dynamicBucketTargetRowNum(),
            -1 // No bucket limit. Older releases lack this parameter.
        };
        Constructor<?> constructor = HashBucketAssigner.class.getConstructors()[0];
        return (HashBucketAssigner)
                constructor.newInstance(Arrays.copyOf(arguments, constructor.getParameterCount()));
    }
}
