import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderContext;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.options.Options;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;

/**
 * Fills an existing table with Java Paimon's writer.
 *
 * <pre>
 * Generate load TABLE_DIRECTORY PARQUET_FILE...
 * Generate many-files TABLE_DIRECTORY PARTITIONS FILES_PER_PARTITION
 * </pre>
 */
public final class Generate {
    private static final int PARTITIONS_PER_COMMIT = 10;

    private Generate() {}

    public static void main(String[] args) throws Exception {
        FileStoreTable table =
                FileStoreTableFactory.create(LocalFileIO.create(), new Path(args[1]));
        if (args[0].equals("load")) {
            for (int i = 2; i < args.length; i++) {
                load(table, new Path(args[i]));
            }
        } else {
            manyFiles(table, Integer.parseInt(args[2]), Integer.parseInt(args[3]));
        }
        System.exit(0);
    }

    /** One commit with the rows of a Parquet file. */
    private static void load(FileStoreTable table, Path file) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        BatchTableWrite write = builder.newWrite();
        write.withIOManager(IOManager.create(System.getProperty("java.io.tmpdir")));
        FormatReaderContext source =
                new FormatReaderContext(table.fileIO(), file, table.fileIO().getFileSize(file));
        try (RecordReader<InternalRow> reader =
                FileFormat.fromIdentifier("parquet", new Options())
                        .createReaderFactory(table.rowType())
                        .createReader(source)) {
            for (var batch = reader.readBatch(); batch != null; batch = reader.readBatch()) {
                for (InternalRow row = batch.next(); row != null; row = batch.next()) {
                    write.write(row);
                }
                batch.releaseBatch();
            }
        }
        commit(builder, write.prepareCommit());
        write.close();
    }

    /** Fills a table {@code (part INT, v BIGINT)} a few partitions at a time, as days go by. */
    private static void manyFiles(FileStoreTable table, int partitions, int files)
            throws Exception {
        for (int first = 0; first < partitions; first += PARTITIONS_PER_COMMIT) {
            BatchWriteBuilder builder = table.newBatchWriteBuilder();
            BatchTableWrite write = builder.newWrite();
            for (int part = first;
                    part < Math.min(first + PARTITIONS_PER_COMMIT, partitions);
                    part++) {
                write.write(GenericRow.of(part, (long) part));
            }
            List<CommitMessage> messages = new ArrayList<>();
            for (CommitMessage message : write.prepareCommit()) {
                messages.add(multiply(table, (CommitMessageImpl) message, files));
            }
            commit(builder, messages);
            write.close();
        }
    }

    /** Planning sees only manifest entries, so hard links to one real file save time and disk. */
    private static CommitMessage multiply(
            FileStoreTable table, CommitMessageImpl written, int files) throws IOException {
        DataFileMeta original = written.newFilesIncrement().newFiles().get(0);
        Path bucket = table.store().pathFactory().bucketPath(written.partition(), written.bucket());
        var directory = Paths.get(bucket.toUri().getPath());
        List<DataFileMeta> all = new ArrayList<>(List.of(original));
        while (all.size() < files) {
            String name = "data-" + UUID.randomUUID() + "-0.parquet";
            Files.createLink(directory.resolve(name), directory.resolve(original.fileName()));
            all.add(original.rename(name));
        }
        return new CommitMessageImpl(
                written.partition(),
                written.bucket(),
                written.totalBuckets(),
                new DataIncrement(all, List.of(), List.of()),
                written.compactIncrement());
    }

    private static void commit(BatchWriteBuilder builder, List<CommitMessage> messages)
            throws Exception {
        BatchTableCommit commit = builder.newCommit();
        commit.commit(messages);
        commit.close();
    }
}
