import com.yahoo.labs.samoa.instances.*;
import java.io.*;
import java.lang.management.ManagementFactory;
import java.nio.*;
import java.nio.file.*;
import java.util.*;
import moa.classifiers.Classifier;
import moa.options.ClassOption;

/**
 * Answers one request a line: file, learner, label delay and rows, separated by tabs. The answer
 * is the number of right predictions and the CPU seconds of this thread.
 *
 * <p>A file holds little-endian doubles: the number of columns, each column's number of
 * categories (0 if numeric), then the rows. The label is the last column.
 */
public class Runner {
  public static void main(String[] arguments) throws Exception {
    PrintStream answers = System.out;
    System.setOut(System.err);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
    String loaded = "";
    Instance[] rows = null;
    for (String line; (line = requests.readLine()) != null; ) {
      String[] request = line.split("\t");
      if (!request[0].equals(loaded)) rows = load(loaded = request[0]);
      int delay = Integer.parseInt(request[2]), size = Integer.parseInt(request[3]);
      answers.println(run(request[1], Arrays.copyOf(rows, size), delay));
    }
  }

  static Instance[] load(String path) throws IOException {
    ByteBuffer bytes = ByteBuffer.wrap(Files.readAllBytes(Path.of(path)));
    DoubleBuffer cells = bytes.order(ByteOrder.LITTLE_ENDIAN).asDoubleBuffer();
    int width = (int) cells.get();
    List<Attribute> attributes = new ArrayList<>();
    for (int column = 0; column < width; column++) {
      List<String> values = new ArrayList<>();
      for (int code = (int) cells.get(); values.size() < code; ) values.add("v" + values.size());
      String name = "x" + column;
      attributes.add(values.isEmpty() ? new Attribute(name) : new Attribute(name, values));
    }
    InstancesHeader header = new InstancesHeader(new Instances("rows", attributes, 0));
    header.setClassIndex(width - 1);
    Instance[] rows = new Instance[cells.remaining() / width];
    for (int i = 0; i < rows.length; i++) {
      double[] row = new double[width];
      cells.get(row);
      rows[i] = new DenseInstance(1.0, row);
      rows[i].setDataset(header);
    }
    return rows;
  }

  static String run(String command, Instance[] rows, int delay) throws Exception {
    Classifier learner = (Classifier) ClassOption.cliStringToObject(command, Classifier.class, null);
    learner.prepareForUse();
    learner.setModelContext(new InstancesHeader(rows[0].dataset()));
    long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    int right = 0;
    for (int i = 0; i < rows.length; i++) {
      // As for every learner, a row that comes before the first label is not scored.
      if (i > delay && learner.correctlyClassifies(rows[i])) right++;
      if (i >= delay) learner.trainOnInstance(rows[i - delay]);
    }
    long stop = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
    return right + " " + (stop - start) / 1e9;
  }
}
